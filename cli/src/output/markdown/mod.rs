//! Plans and results as a pull request's comment. Their secrets have been masked by the runs.

mod text;

use std::collections::{BTreeMap, BTreeSet};

use tfleet_schemas::{Action, Change, Changes, Outcome, Reason, StackRef, StackResult, Status};

pub(crate) use self::text::code;
use self::text::{CUT_OFF, block};
use super::print::count;

/// GitHub's limit on a comment, which is the lowest.
pub(crate) const LIMIT: usize = 65_536;
const MAX_MESSAGE_BYTES: usize = 4096;
/// For what says where the whole plans are, and for the marker and the update that `tfleet ci` adds.
const RESERVE: usize = 1024;

#[derive(Debug, Default)]
pub(crate) struct Comment {
    /// Like `notes`, it is Markdown in which users' text has gone through [`code`].
    pub(crate) title: String,
    pub(crate) notes: Vec<String>,
    pub(crate) warnings: Warnings,
    pub(crate) groups: Vec<Group>,
    /// The notes have an error, and there are no results.
    pub(crate) is_error: bool,
    pub(crate) change_id: Option<String>,
    /// The dashboard's address.
    pub(crate) dashboard: Option<String>,
}

/// Each warning of a dry run, with the stacks that have it.
#[derive(Debug, Default)]
pub(crate) struct Warnings(BTreeMap<String, BTreeSet<StackRef>>);

impl Warnings {
    pub(crate) fn of_results(results: &[StackResult]) -> Self {
        let mut all = BTreeMap::<String, BTreeSet<StackRef>>::new();
        for StackResult { stack, outcome, .. } in results {
            for warning in &outcome.verdict.warnings {
                all.entry(warning.clone()).or_default().insert(stack.clone());
            }
        }
        Self(all)
    }

    fn render(&self, detail: usize, limit: usize) -> String {
        let line = |(warning, stacks): (&String, &BTreeSet<StackRef>)| {
            format!("- {} in {}\n", code(warning), names(stacks.iter(), detail.min(1000)))
        };
        list("Warnings", self.0.iter().map(line), limit)
    }
}

/// Stacks with the same plan and the same result.
#[derive(Debug)]
pub(crate) struct Group {
    pub(crate) stacks: Vec<StackRef>,
    pub(crate) status: Status,
    pub(crate) reason: Option<Reason>,
    pub(crate) message: String,
    /// Those of one stack.
    pub(crate) changes: Vec<Change>,
    pub(crate) diff: String,
    /// What `tfleet approve` takes.
    pub(crate) approve: Option<String>,
    /// The dashboard's page, as in `runs/ID`.
    pub(crate) page: Option<String>,
}

impl Group {
    pub(crate) fn of_results(results: &[StackResult]) -> Vec<Self> {
        let mut results = Vec::from_iter(results);
        results.sort_by_key(|it| &it.stack);
        let mut groups = BTreeMap::new();
        for StackResult { stack, outcome: Outcome { verdict, report }, .. } in results {
            let id = verdict.group_id.as_ref().map(ToString::to_string);
            let plan = verdict.plan_id.as_ref().map(ToString::to_string);
            let content = id.is_none().then_some((&report.resources, &report.diff, plan.clone()));
            let key = (id.clone(), content, verdict.reason.to_string(), &verdict.message);
            // What else is held in the stack is not this change's.
            let is_own =
                |it: &&Change| verdict.status != Status::Planned || !report.held.contains(it);
            let group = groups.entry(key).or_insert_with(|| Self {
                stacks: Vec::new(),
                status: verdict.status,
                reason: Some(verdict.reason),
                message: verdict.message.clone(),
                changes: report.resources.iter().filter(is_own).cloned().collect(),
                diff: report.diff.clone().unwrap_or_default(),
                page: Some(
                    plan.as_ref()
                        .map_or(format!("runs/{}", report.run_id), |id| format!("plans/{id}")),
                ),
                approve: plan.map(|plan| id.unwrap_or(plan)),
            });
            group.stacks.push(stack.clone());
        }
        groups.into_values().collect()
    }

    fn is_empty(&self) -> bool {
        let is_quiet = matches!(self.status, Status::Unchanged | Status::Planned);
        is_quiet && self.diff.is_empty() && self.message == Changes::default().to_string()
    }

    fn removals(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|it| it.action.destroys() || it.action == Action::Forget)
    }

    fn rank(&self) -> (u8, bool, std::cmp::Reverse<usize>) {
        let urgency = match self.status {
            Status::Failed | Status::Blocked | Status::Cancelled => 0,
            Status::AwaitingApproval => 1,
            _ => 2,
        };
        (urgency, self.removals().next().is_none(), std::cmp::Reverse(self.stacks.len()))
    }
}

impl Comment {
    /// One line with no text of a user's, as in `3 delete in 3 accounts: 3 planned`.
    pub(crate) fn summary(&self) -> String {
        let groups = || self.groups.iter().filter(|it| !it.is_empty());
        let stacks = || groups().flat_map(|group| group.stacks.iter().map(move |it| (group, it)));
        let changes = Changes::from_iter(stacks().flat_map(|(group, _)| &group.changes));
        let accounts = BTreeSet::from_iter(stacks().map(|(_, it)| &it.account)).len();
        let statuses = Status::ALL.into_iter().filter_map(|status| {
            let number = stacks().filter(|(group, _)| group.status == status).count();
            (number > 0).then(|| format!("{} {}", count(number, "stack"), words(status)))
        });
        let (statuses, accounts) =
            (Vec::from_iter(statuses).join(", "), count(accounts, "account"));
        let summary = match (statuses.is_empty(), changes == Changes::default()) {
            _ if self.is_error => "Stopped by an error".to_owned(),
            (true, _) => "No changes".to_owned(),
            (false, true) => format!("In {accounts}: {statuses}"),
            (false, false) => format!("{changes} in {accounts}: {statuses}"),
        };
        match self.warnings.0.len() {
            0 => summary,
            number => format!("{summary}, with {}", count(number, "warning")),
        }
    }

    /// At most `limit` bytes. Long plans are cut off before any plan is left out.
    pub(crate) fn render(&self, limit: usize) -> String {
        let mut groups = Vec::from_iter(self.groups.iter().filter(|it| !it.is_empty()));
        groups.sort_by_key(|it| it.rank());
        let (room, mut detail) = (limit.saturating_sub(RESERVE), limit);
        loop {
            let mut text = format!("### {}\n\n**{}**\n\n", self.title, self.summary());
            let after_summary = text.len();
            text.extend(self.notes.iter().map(|note| format!("{note}\n\n")));
            text += &self.warnings.render(detail, room / 6);
            text += &removals(&groups, detail, room / 3);
            let (mut shown, mut cut_off) = (0, 0);
            for (index, group) in groups.iter().enumerate() {
                let section = self.section(index + 1, group, detail);
                if text.len() + section.len() > room {
                    break;
                }
                // A run cuts off a long plan too.
                cut_off +=
                    usize::from(section.contains(CUT_OFF) || group.diff.ends_with("… and more\n"));
                (text, shown) = (text + &section, shown + 1);
            }
            if shown == groups.len() || detail < 400 {
                text.insert_str(after_summary, &self.omissions(cut_off, groups.len() - shown));
                return text.trim_end().to_owned() + "\n";
            }
            detail = detail * 3 / 4;
        }
    }

    pub(crate) fn of_error(title: String, error: &str) -> Self {
        let notes = vec![block("text", error, 4 * MAX_MESSAGE_BYTES).trim_end().to_owned()];
        Self { title, notes, is_error: true, ..Self::default() }
    }

    fn section(&self, number: usize, group: &Group, detail: usize) -> String {
        let Group { stacks, status, reason, message, changes, diff, approve, page } = group;
        let (size, status_words) = (count(stacks.len(), "stack"), words(*status));
        let mut text = format!("#### Plan {number}: {size} {status_words}\n\n");
        text += &format!("{}\n\n", names(stacks.iter(), detail));
        let is_usual = matches!(status, Status::Applied | Status::Planned);
        if let Some(reason) = reason.filter(|_| !is_usual) {
            text += &format!("The reason is `{reason}`:\n\n");
        }
        if !message.is_empty() && (!is_usual || *message != Changes::from_iter(changes).to_string())
        {
            text += &block("text", message, detail.min(MAX_MESSAGE_BYTES));
        }
        let listed =
            || changes.iter().map(|it| format!("{} {}\n", it.action, it.address)).collect();
        let diff: String = if diff.is_empty() { listed() } else { diff.clone() };
        if !diff.is_empty() {
            text += &block("diff", &diff, detail);
        }
        let approve = approve.as_ref().map(|id| format!("To proceed: `tfleet approve {id}`"));
        let link = self.dashboard.as_ref().zip(page.as_ref());
        let link = link.map(|(url, page)| format!("[Open in the dashboard](<{url}/#/{page}>)"));
        let last = Vec::from_iter(approve.into_iter().chain(link)).join(" · ");
        if last.is_empty() { text } else { text + &last + "\n\n" }
    }

    /// What the comment lacks, and where to read it.
    fn omissions(&self, cut_off: usize, left_out: usize) -> String {
        let mut text = match cut_off + left_out {
            0 => String::new(),
            _ => format!(
                "**Not everything fits here: {} cut off, and {left_out} left out. A review covers them in full all the same.**\n\n",
                count(cut_off, "plan")
            ),
        };
        let has_plans = self.groups.iter().any(|it| !it.diff.is_empty());
        let id = self.change_id.as_ref().filter(|_| has_plans);
        text.extend(id.map(|id| format!("`tfleet plan {id}` shows every plan.\n\n")));
        text
    }
}

/// A comment's text under one line, which replaces any earlier such line.
pub(crate) fn with_update(text: &str, update: &str) -> String {
    let rest = match text.starts_with("> ") {
        true => text.split_once('\n').map_or("", |(_, rest)| rest.trim_start()),
        false => text,
    };
    format!("> {update}\n\n{rest}")
}

/// Each object once, however many accounts lose it.
fn removals(groups: &[&Group], detail: usize, limit: usize) -> String {
    let mut all = BTreeMap::<_, BTreeSet<_>>::new();
    for group in groups {
        for change in group.removals() {
            all.entry(change).or_default().extend(&group.stacks);
        }
    }
    let lines = all.iter().map(|(Change { action, address }, stacks)| {
        let stacks = names(stacks.iter().copied(), detail.min(1000));
        format!("- **{action}** {} in {stacks}\n", code(address))
    });
    list("Deletions and replacements", lines, limit)
}

fn list(heading: &str, lines: impl ExactSizeIterator<Item = String>, limit: usize) -> String {
    let (total, mut text) = (lines.len(), String::new());
    for (index, line) in lines.enumerate() {
        if text.len() + line.len() > limit {
            text += &format!("- **and {} more**\n", total - index);
            break;
        }
        text += &line;
    }
    if total == 0 { text } else { format!("#### {heading}\n\n{text}\n") }
}

fn names<'a>(stacks: impl ExactSizeIterator<Item = &'a StackRef>, detail: usize) -> String {
    let (total, shown) =
        (stacks.len(), Vec::from_iter(stacks.take((detail / 100).max(3)).map(code)));
    match total - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

fn words(status: Status) -> String {
    status.to_string().replace('_', " ")
}

#[cfg(test)]
mod tests {
    use tfleet_schemas::Address;

    use super::*;

    fn group(accounts: usize, action: Action, name: &str, diff: String) -> Group {
        let changes = vec![Change { address: Address::new("aws_iam_user", name), action }];
        Group {
            stacks: (0..accounts).map(|n| format!("a{n}/iam").parse().unwrap()).collect(),
            status: Status::Planned,
            reason: Some(Reason::DryRun),
            message: Changes::from_iter(&changes).to_string(),
            changes,
            diff,
            approve: None,
            page: Some("runs/r".into()),
        }
    }

    #[test]
    fn a_comment_has_a_summary_then_the_deletions_then_each_plan_once() {
        let groups = vec![
            group(1, Action::Create, "ann", "+ create aws_iam_user.ann".into()),
            group(2, Action::Delete, "bob", "- delete aws_iam_user.bob".into()),
        ];
        let dashboard = Some("https://tfleet.example.org".into());
        let text =
            Comment { title: "A".into(), groups, dashboard, ..Comment::default() }.render(LIMIT);
        let expected = [
            "**1 create, 2 delete in 2 accounts: 3 stacks planned**",
            "- **delete** `aws_iam_user.bob` in `a0/iam`, `a1/iam`",
            "#### Plan 1: 2 stacks planned",
            "- delete aws_iam_user.bob",
            "(<https://tfleet.example.org/#/runs/r>)",
            "#### Plan 2: 1 stack planned",
        ];
        assert!(expected.map(|it| text.find(it).expect(it)).is_sorted(), "{text}");
    }

    #[test]
    fn a_warning_is_in_the_summary_and_comes_before_the_plans() {
        let groups = vec![group(1, Action::Delete, "bob", "- delete aws_iam_user.bob".into())];
        let stacks = BTreeSet::from_iter(groups[0].stacks.clone());
        let warnings = Warnings([("it is protected".to_owned(), stacks)].into());
        let text = Comment { groups, warnings, ..Comment::default() }.render(LIMIT);
        let expected =
            ["planned, with 1 warning**", "- `it is protected` in `a0/iam`", "#### Plan 1"];
        assert!(expected.map(|it| text.find(it).expect(it)).is_sorted(), "{text}");
    }

    #[test]
    fn an_update_keeps_the_comment_and_replaces_the_update_before() {
        assert_eq!(with_update(&with_update("### A\n", "held"), "applied"), "> applied\n\n### A\n");
    }

    #[test]
    fn a_comment_fits_its_limit_and_keeps_its_deletion_and_says_what_it_lacks() {
        for (number, last) in
            [(20, "20 plans cut off, and 0 left out"), (2000, "Not everything fits")]
        {
            let large = |n| group(300, Action::Create, &format!("u{n}"), "+ ä`\n".repeat(2000));
            let mut groups = Vec::from_iter((0..number).map(large));
            groups.push(group(1, Action::Delete, "bob", "- delete aws_iam_user.bob".into()));
            let text = Comment { groups, ..Comment::default() }.render(LIMIT);
            assert!(text.len() <= LIMIT && text.contains("- delete aws_iam_user.bob"));
            assert!(text.contains(last));
            assert_eq!(text.matches("```").count() % 2, 0);
        }
    }
}
