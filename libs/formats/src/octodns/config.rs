//! Finds the zones of an octoDNS configuration, and their files.
//!
//! Of a provider that is only a target, it reads the class, the role or profile, and whether its
//! zones are private.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use tfleet_schemas::DnsName;

use super::Settings;
use super::provider::Provider;
use crate::fields::{flag, required, scalar, words};
use crate::line::Line;
use crate::report::{Issue, Report};
use crate::tree::Node;

const MAX_ZONES: usize = 10_000;

pub(crate) struct ConfiguredZone {
    pub(crate) name: DnsName,
    pub(crate) line: Line,
    pub(crate) files: Vec<(PathBuf, Settings)>,
    /// The providers that tfleet takes the place of.
    pub(crate) targets: Vec<String>,
}

struct Config<'a> {
    path: &'a Path,
    providers: &'a Node,
    /// With each `"*"` expanded.
    zones: BTreeMap<DnsName, Node>,
}

pub(crate) fn zones(document: &Node, path: &Path, report: &mut Report) -> Vec<ConfiguredZone> {
    let Some(config) = report.check(Config::read(document, path)) else { return Vec::new() };
    let mut zones = Vec::new();
    for (name, node) in &config.zones {
        let zone = config.zone(name, node, report);
        zones.extend(report.check(zone).flatten());
    }
    report.check(config.require_one_destination(&zones));
    let used = BTreeSet::from_iter(zones.iter().flat_map(|it| &it.targets));
    for (name, provider) in used.into_iter().filter_map(|it| Some((it, config.providers.get(it)?)))
    {
        if let Some(set) = provider.get("delegation_set_id") {
            let message = format!(
                "a zone that tfleet makes gets name servers of its own, and not those of {name}'s delegation set"
            );
            report.warn(set.line, message);
        }
    }
    zones
}

impl<'a> Config<'a> {
    fn read(document: &'a Node, path: &'a Path) -> Result<Self, Issue> {
        if let Some(manager) = document.get("manager") {
            refuse_processors(manager, &["processors", "post_processors"])?;
            refuse_flags(manager, "manager", &["auto_arpa", "include_meta"])?;
        }
        let mut config =
            Self { path, providers: required(document, "providers")?, zones: BTreeMap::new() };
        let zones = match (document.get("zones"), config.providers.entries()) {
            (None, Some([(only, it)])) => {
                let only = it.line.text(only);
                it.line.map([("*", it.line.map([("sources", only.clone()), ("targets", only)]))])
            }
            _ => required(document, "zones")?.clone(),
        };
        let entries =
            zones.entries().ok_or_else(|| Issue::new(zones.line, "zones must be a mapping"))?;
        // A zone that is named wins over any pattern, and an earlier pattern over a later one.
        let (patterns, named): (Vec<_>, Vec<_>) =
            entries.iter().partition(|(name, _)| name.starts_with('*'));
        for (name, node) in named.into_iter().chain(patterns) {
            let names =
                if name.starts_with('*') { config.matches(node)? } else { vec![name.to_string()] };
            for name in names {
                let name = DnsName::host(&name).map_err(|cause| Issue::new(node.line, cause))?;
                config.zones.entry(name).or_insert_with(|| node.clone());
            }
            if config.zones.len() > MAX_ZONES {
                return Err(Issue::new(
                    node.line,
                    format!("there are more than {MAX_ZONES} zones"),
                ));
            }
        }
        Ok(config)
    }

    /// All zones go to one account, as public zones. So none may be meant for another place.
    fn require_one_destination(&self, zones: &[ConfiguredZone]) -> Result<(), Issue> {
        let destination =
            |name: &'_ String| match self.providers.get(name).filter(|_| self.is_route53(name)) {
                Some(it) => {
                    let identity = ["role_arn", "profile", "access_key_id"];
                    identity.map(|key| scalar(it, key).unwrap_or_default()).join(" ")
                }
                None => name.clone(),
            };
        let all = |zone: &ConfiguredZone| BTreeSet::from_iter(zone.targets.iter().map(destination));
        let Some(one) = zones.first() else { return Ok(()) };
        let mut shared = all(one);
        let other = zones.iter().skip(1).find(|it| {
            shared = &shared & &all(it);
            shared.is_empty()
        });
        let Some(other) = other else { return Ok(()) };
        let message = format!(
            "{} goes to {} and {} to {}, but tfleet would put both in one account: give it a configuration for each",
            one.name,
            one.targets.join(", "),
            other.name,
            other.targets.join(", ")
        );
        Err(Issue::new(other.line, message))
    }

    fn matches(&self, zone: &Node) -> Result<Vec<String>, Issue> {
        let invalid = |cause: &dyn ToString| Issue::new(zone.line, cause.to_string());
        let mut names = Vec::new();
        for source in self.sources(zone)? {
            names.extend(source.zone_names().map_err(|it| invalid(&it))?);
        }
        if zone.get("glob").is_some() {
            let glob = glob::Pattern::new(scalar(zone, "glob")?).map_err(|it| invalid(&it))?;
            names.retain(|it| glob.matches(it));
        } else if zone.get("regex").is_some() {
            let regex = regex_lite::Regex::new(scalar(zone, "regex")?);
            let regex =
                regex.map_err(|it| invalid(&format!("tfleet cannot follow this regex: {it}")))?;
            names.retain(|it| regex.is_match(it));
        }
        Ok(names)
    }

    /// `None` for a zone that octoDNS would not write to Route 53.
    fn zone(
        &self,
        name: &DnsName,
        own: &Node,
        report: &mut Report,
    ) -> Result<Option<ConfiguredZone>, Issue> {
        let (line, (original, node)) = (own.line, self.original(name, own)?);
        refuse_processors(own, &["processors"]).and(refuse_processors(node, &["processors"]))?;
        refuse_flags(node, "zone", &["ignore_subzone_adds"])?;
        required(node, "targets")?;
        let mut targets = words(node, "targets")?;
        // With no provider for Route 53 at all, the zones are being moved there.
        let mut providers = self.providers.entries().into_iter().flatten();
        if providers.any(|(name, _)| self.is_route53(name)) {
            targets.retain(|it| self.is_route53(it));
        }
        let sources = self.sources(node)?;
        if targets.is_empty() || sources.is_empty() || flag(own, "always-dry-run")? {
            report.warn(
                line,
                format!("{name} is left out, since octoDNS does not write it to Route 53"),
            );
            return Ok(None);
        }
        for target in &targets {
            let provider = self.provider(target, node)?;
            if flag(provider, "private")? || provider.get("vpc_id").is_some() {
                let message = format!(
                    "the provider {target} has private zones: use `tfleet export`, which finds their VPCs"
                );
                return Err(Issue::new(provider.line, message));
            }
        }
        let mut files = Vec::new();
        for source in sources {
            let own = source.files(original).map_err(|cause| Issue::new(line, cause))?;
            if own.is_empty() && !source.may_lack_zones {
                return Err(Issue::new(
                    line,
                    format!("one of its sources has no file for {original}"),
                ));
            }
            files.extend(own.into_iter().map(|it| (it, source.settings)));
        }
        let targets = targets.into_iter().map(str::to_owned).collect();
        Ok(Some(ConfiguredZone { name: name.clone(), line, files, targets }))
    }

    /// The zone itself, or the one that it is an alias of.
    fn original<'z>(
        &'z self,
        name: &'z DnsName,
        zone: &'z Node,
    ) -> Result<(&'z DnsName, &'z Node), Issue> {
        let Some(alias) = zone.get("alias") else { return Ok((name, zone)) };
        let original =
            alias.scalar().and_then(|it| self.zones.get_key_value(&it.parse::<DnsName>().ok()?));
        original.filter(|(_, it)| it.get("alias").is_none()).ok_or_else(|| {
            Issue::new(
                alias.line,
                "an alias must name a zone of this file that is not an alias itself",
            )
        })
    }

    fn sources(&self, zone: &Node) -> Result<Vec<Provider>, Issue> {
        required(zone, "sources")?;
        let read = |name| Provider::read(name, self.provider(name, zone)?, self.path);
        words(zone, "sources")?.into_iter().map(read).collect()
    }

    fn provider(&self, name: &str, zone: &Node) -> Result<&Node, Issue> {
        self.providers
            .get(name)
            .ok_or_else(|| Issue::new(zone.line, format!("there is no provider {name}")))
    }

    fn is_route53(&self, provider: &str) -> bool {
        let class = self.providers.get(provider).and_then(|it| scalar(it, "class").ok());
        class.is_some_and(|it| it.ends_with(".Route53Provider"))
    }
}

fn refuse_processors(node: &Node, keys: &[&str]) -> Result<(), Issue> {
    for key in keys {
        if let names @ [_, ..] = &words(node, key)?[..] {
            let message = format!(
                "tfleet runs no code, so it cannot follow the processor {}",
                names.join(", ")
            );
            return Err(Issue::new(required(node, key)?.line, message));
        }
    }
    Ok(())
}

fn refuse_flags(node: &Node, what: &str, keys: &[&str]) -> Result<(), Issue> {
    let is_set = |key: &&&str| flag(node, key).unwrap_or(true);
    keys.iter().find(is_set).map_or(Ok(()), |key| {
        Err(Issue::new(
            required(node, key)?.line,
            format!("tfleet cannot follow the {what}'s {key}"),
        ))
    })
}
