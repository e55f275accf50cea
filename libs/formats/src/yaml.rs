//! Builds trees from the events of the YAML parser, which reads JSON too.
//!
//! Going through serde would lose the lines, and the spelling of `010`.

use std::collections::HashMap;
use std::rc::Rc;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use crate::line::Line;
use crate::report::{Issue, Issues};
use crate::tree::{Content, Entry, Node};
use crate::typing;

const MAX_DEPTH: usize = 32;
/// The size limit of a file with its aliases expanded: its text, plus [`BYTES_PER_VALUE`] for each
/// value.
const MAX_EXPANDED_MIB: usize = 64;
const BYTES_PER_VALUE: usize = 32;

/// The documents that are not blank, up to the first syntax error.
pub(crate) fn parse(text: &str, file: u32, issues: &mut Issues) -> Vec<Node> {
    if let Some((line, cause)) = typing::first_slip(text) {
        issues.push(Issue::new(Line::new(file, line), cause));
        return Vec::new();
    }
    let mut builder = Builder {
        parser: Parser::new_from_str(text),
        file,
        anchors: HashMap::new(),
        size: 0,
        deepest: 0,
        issues,
    };
    let mut documents = Vec::new();
    loop {
        match builder.node(0) {
            Ok(Some(document)) if document.is_null() => {}
            Ok(Some(document)) => documents.push(document),
            Ok(None) => return documents,
            Err(issue) => {
                builder.issues.push(issue);
                return documents;
            }
        }
    }
}

struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    file: u32,
    anchors: HashMap<usize, Anchor>,
    /// The expanded size of all that has been read.
    size: usize,
    /// The greatest depth within the node that is being read.
    deepest: usize,
    issues: &'a mut Issues,
}

/// An anchored value, and the size and depth that each alias of it adds.
#[derive(Clone)]
struct Anchor {
    content: Content,
    size: usize,
    height: usize,
}

impl<'a> Builder<'a> {
    /// The next node, or `None` at the end of its collection or of the file.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, Issue> {
        let Some((event, line)) = self.event()? else { return Ok(None) };
        check_tag(event.tag(), line)?;
        let (size_before, deepest_before) = (self.size, std::mem::take(&mut self.deepest));
        self.count_size(BYTES_PER_VALUE, depth, line)?;
        let content = match &event {
            // The parser gives `~` for an omitted scalar, which as a key would be read as a name.
            Event::Scalar { style: ScalarStyle::Plain { implicit: true, .. }, .. } => {
                Content::Plain("".into())
            }
            Event::Scalar { value, style, tag, .. } => {
                self.count_size(value.len(), depth, line)?;
                let tagged = tag.as_ref().is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let bare = matches!(style, ScalarStyle::Plain { .. }) && !tagged;
                if bare {
                    Content::Plain((**value).into())
                } else {
                    Content::Text((**value).into())
                }
            }
            Event::SequenceStart { .. } => Content::List(self.items(depth + 1)?.into()),
            Event::MappingStart { .. } => Content::Map(self.entries(depth + 1)?.into()),
            _ => self.alias(&event, depth, line)?,
        };
        if let Some(id) = event.anchor_id() {
            let (size, height) = (self.size - size_before, self.deepest - depth);
            self.anchors.insert(id, Anchor { content: content.clone(), size, height });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(Some(Node { line, content }))
    }

    /// The next event that starts a node, and its line.
    fn event(&mut self) -> Result<Option<(Event<'a>, Line)>, Issue> {
        for result in &mut self.parser {
            let (event, span) = result.map_err(|error| {
                Issue::new(
                    Line::new(self.file, error.marker().line()),
                    format!("not valid YAML or JSON: {}", error.info()),
                )
            })?;
            match event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                _ if event.is_node() => {
                    return Ok(Some((event, Line::new(self.file, span.start.line()))));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn alias(&mut self, event: &Event, depth: usize, line: Line) -> Result<Content, Issue> {
        let anchor = event.alias_id().and_then(|id| self.anchors.get(&id)).cloned();
        let anchor =
            anchor.ok_or_else(|| Issue::new(line, "an alias cannot be inside its anchor"))?;
        self.count_size(anchor.size, depth + anchor.height, line)?;
        Ok(anchor.content)
    }

    fn items(&mut self, depth: usize) -> Result<Vec<Node>, Issue> {
        std::iter::from_fn(|| self.node(depth).transpose()).collect()
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<Entry>, Issue> {
        let mut lines = HashMap::new();
        let (mut entries, mut merged) = (Vec::new(), Vec::new());
        while let Some(key) = self.node(depth)? {
            let Some(value) = self.node(depth)? else { break };
            let value = key.with(value.content);
            match key.content {
                Content::Plain(name) if &*name == "<<" => merged.extend(merge(&value)?),
                Content::Plain(name) | Content::Text(name) => {
                    match lines.insert(Rc::clone(&name), key.line) {
                        None => entries.push((name, value)),
                        Some(earlier) => self.issues.push(Issue::new(
                            key.line,
                            format!(
                                "duplicate key {name:?}: it is also on line {}",
                                earlier.number
                            ),
                        )),
                    }
                }
                _ => return Err(Issue::new(key.line, "a key must be text; are quotes missing?")),
            }
        }
        // A mapping's own keys win over merged ones, and an earlier merge over a later one.
        merged.retain(|(name, value)| lines.insert(Rc::clone(name), value.line).is_none());
        entries.extend(merged);
        Ok(entries)
    }

    fn count_size(&mut self, size: usize, depth: usize, line: Line) -> Result<(), Issue> {
        self.size += size;
        self.deepest = self.deepest.max(depth);
        if depth > MAX_DEPTH {
            Err(Issue::new(line, format!("values are nested more than {MAX_DEPTH} deep")))
        } else if self.size > MAX_EXPANDED_MIB << 20 {
            Err(Issue::new(line, format!("the file expands to more than {MAX_EXPANDED_MIB} MiB")))
        } else {
            Ok(())
        }
    }
}

fn merge(value: &Node) -> Result<Vec<Entry>, Issue> {
    let maps: Option<Vec<_>> = value.one_or_many().iter().map(Node::entries).collect();
    let maps =
        maps.ok_or_else(|| Issue::new(value.line, "<< takes a mapping or a list of them"))?;
    Ok(maps.concat())
}

/// A tag such as `!include` changes what a value means, so ignoring it would misread the file.
fn check_tag(tag: Option<&Tag>, line: Line) -> Result<(), Issue> {
    match tag.filter(|tag| tag.core_suffix().is_none()) {
        Some(tag) => Err(Issue::new(line, format!("the tag {} is not supported", tag.original()))),
        None => Ok(()),
    }
}
