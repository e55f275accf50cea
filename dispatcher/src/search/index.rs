//! The texts of one stack, laid end to end so that a search is one scan. A filter of the fragments
//! that occur lets most searches pass over most stacks.

use std::ops::Range;

use memchr::memmem::Finder;

/// The length of a fragment. A shorter query scans every stack.
const FRAGMENT: usize = 5;
/// Ends each text. A query has none, so no match spans two texts.
const END: char = '\n';
/// How much of a long text is shown on each side of a match.
const AROUND: usize = 60;

#[derive(Debug, Default)]
pub(super) struct Builder {
    texts: String,
    starts: Vec<u32>,
}

#[derive(Debug)]
pub(super) struct Index {
    texts: Box<str>,
    /// The same in lower case, byte for byte.
    folded: Box<str>,
    /// Where each item's texts start.
    starts: Box<[u32]>,
    fragments: Box<[u64]>,
}

pub(super) struct Query {
    finder: Finder<'static>,
    fragments: Vec<u64>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Match {
    pub(super) item: usize,
    /// The query is a whole name or word there, and not a part of one.
    pub(super) is_whole: bool,
    at: Range<usize>,
}

impl Builder {
    /// Adds the next item. Items are numbered from zero.
    pub(super) fn add<'a>(&mut self, texts: impl IntoIterator<Item = &'a str>) {
        self.starts.push(self.texts.len() as u32);
        for text in texts {
            self.texts.push_str(text);
            self.texts.push(END);
        }
    }

    pub(super) fn finish(self) -> Index {
        let folded = fold(&self.texts);
        let mut filter = vec![0; (folded.len() / 16).next_power_of_two()];
        for hash in fragments(&folded) {
            let (word, bit) = position(hash, filter.len());
            filter[word] |= bit;
        }
        let (texts, starts) = (self.texts.into(), self.starts.into());
        Index { texts, folded: folded.into(), starts, fragments: filter.into() }
    }
}

impl Query {
    pub(super) fn new(text: &str) -> Self {
        let folded = fold(&text.replace(END, " "));
        Self { finder: Finder::new(&folded).into_owned(), fragments: fragments(&folded).collect() }
    }
}

impl Index {
    /// Each match, in the order of the items.
    pub(super) fn matches<'a>(&'a self, query: &'a Query) -> impl Iterator<Item = Match> + 'a {
        let may_have = query.fragments.iter().all(|hash| {
            let (word, bit) = position(*hash, self.fragments.len());
            self.fragments[word] & bit != 0
        });
        let folded = if may_have { &*self.folded } else { "" };
        query.finder.find_iter(folded.as_bytes()).map(move |start| {
            let end = start + query.finder.needle().len();
            let after = folded[end..].strip_prefix('.').unwrap_or(&folded[end..]);
            let is_inside = |c: char| c.is_alphanumeric() || "._-".contains(c);
            Match {
                item: self.starts.partition_point(|own| *own as usize <= start) - 1,
                is_whole: !folded[..start].ends_with(is_inside) && !after.starts_with(is_inside),
                at: start..end,
            }
        })
    }

    /// The text that has the match, or the part of a long one around the match.
    pub(super) fn text_of(&self, Match { at, .. }: &Match) -> String {
        let start = self.texts[..at.start].rfind(END).map_or(0, |end| end + 1);
        let end = self.texts[at.end..].find(END).map_or(self.texts.len(), |end| at.end + end);
        let from = start.max(self.texts.floor_char_boundary(at.start.saturating_sub(AROUND)));
        let to = end.min(self.texts.floor_char_boundary(at.end + AROUND));
        let dots = |is_cut| if is_cut { "…" } else { "" };
        format!("{}{}{}", dots(from > start), &self.texts[from..to], dots(to < end))
    }
}

/// Lower case, except for the few letters whose lower case has another length.
fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let lower = |c: char| c.to_lowercase().next().filter(|it| it.len_utf8() == c.len_utf8());
    text.chars().map(|c| lower(c).unwrap_or(c)).collect()
}

fn fragments(folded: &str) -> impl Iterator<Item = u64> {
    let number = |bytes: &[u8]| bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte));
    // Multiplying by a large odd number spreads the bytes over the upper bits.
    let windows = folded.as_bytes().windows(FRAGMENT);
    windows.map(move |bytes| number(bytes).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32)
}

/// The word of a filter that has a hash's bit, and that bit.
fn position(hash: u64, words: usize) -> (usize, u64) {
    ((hash >> 6) as usize & (words - 1), 1 << (hash & 63))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(query: &str) -> Vec<(usize, bool, String)> {
        let mut builder = Builder::default();
        builder.add(["www.Example.org.", "192.0.2.1"]);
        builder.add([]);
        builder.add(["mail.example.org", "v=spf1 ip4:192.0.2.10 ~all", "Ünïcode İ"]);
        let (index, query) = (builder.finish(), Query::new(query));
        index.matches(&query).map(|it| (it.item, it.is_whole, index.text_of(&it))).collect()
    }

    #[test]
    fn a_whole_name_is_told_from_a_part_of_one_in_any_letter_case() {
        assert_eq!(found("WWW.example.org"), [(0, true, "www.Example.org.".into())]);
        assert_eq!(
            found("192.0.2.1"),
            [(0, true, "192.0.2.1".into()), (2, false, "v=spf1 ip4:192.0.2.10 ~all".into())]
        );
        assert!(found("192.0.2.10")[0].1);
        assert_eq!(found("üNÏ"), [(2, false, "Ünïcode İ".into())]);
    }

    #[test]
    fn no_match_spans_two_texts() {
        assert_eq!(found("org.\n192"), []);
    }
}
