//! Reading graph text in spite of its mistakes.
//!
//! The reader stops at the first. So the statement at fault gives way to an unchecked call with the
//! same results, and the text is read again.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::blocks::{Blocks, Statement};
use super::workspace::Document;
use crate::error::{Error, Result, Source, Span};
use crate::formats::text;
use crate::ir::Graph;
use crate::ops::Registry;
use crate::syntax::graph as syntax;
use crate::syntax::tokens::Tokens;

/// A text is read once for each mistake, until this many bytes have been read again.
const MOST_REREAD: usize = 1 << 21;

/// The mistakes, each with its place, and what is right of the graph if it could be read in the end.
pub fn read(document: &Document, registry: &Registry) -> (Vec<(Span, Error)>, Option<Graph>) {
    let text = document.text.as_str();
    let tokens = Tokens::new(text);
    let mut mender = Mender {
        text,
        blocks: Blocks::new(&tokens),
        tokens,
        patches: BTreeMap::new(),
        mistakes: Vec::new(),
        reread: 0,
    };
    let parse = |text: &str| syntax::parse(&Source::new("", text)).map(drop);
    let read = |text: &str| text::parse("", text, document.path.as_deref(), registry);
    let graph = (mender.until(parse, true)).and_then(|()| mender.until(read, false));
    mender.mistakes.sort_by_key(|(span, _)| span.start);
    (mender.mistakes, graph)
}

struct Mender<'t> {
    text: &'t str,
    tokens: Tokens<'t>,
    blocks: Blocks,
    /// By the start of each statement that is replaced: its end, and what stands for it.
    patches: BTreeMap<usize, (usize, String)>,
    mistakes: Vec<(Span, Error)>,
    reread: usize,
}

impl Mender<'_> {
    /// Patches the text until `attempt` succeeds, or fails outside any statement.
    fn until<T>(&mut self, attempt: impl Fn(&str) -> Result<T>, is_syntax: bool) -> Option<T> {
        while self.reread <= MOST_REREAD {
            let error = match attempt(&self.patched()) {
                Ok(value) => return Some(value),
                Err(error) => error,
            };
            self.reread += self.text.len();
            let span = error.span().unwrap_or_default();
            let start = match self.unpatched(span.start) {
                Ok(start) => start,
                // Even its results are wrong, as when one is defined twice.
                Err(patch) if !self.patches[&patch].1.is_empty() => {
                    self.patches.entry(patch).and_modify(|own| own.1.clear());
                    continue;
                }
                Err(_) => return None,
            };
            let statement = self.at_fault(start, is_syntax);
            let follows = !is_syntax && statement.is_some_and(|own| self.may_follow(&error, own));
            let patch = statement.map(|own| self.stand_in(own));
            if !follows && self.mistakes.iter().all(|(own, _)| own.start != start) {
                self.mistakes.push((start..start + span.len(), error));
            }
            let (span, stand_in) = patch?;
            self.patches.retain(|start, _| !span.contains(start));
            self.patches.insert(span.start, (span.end, stand_in));
        }
        None
    }

    /// The innermost statement at an offset. The parser notices only later that one has no end.
    fn at_fault(&self, offset: usize, is_syntax: bool) -> Option<&Statement> {
        self.blocks.statements.iter().find(|statement| {
            let span = self.tokens.span(statement.tokens.clone());
            let is_endless = is_syntax && self.tokens.before(statement.tokens.end) != ";";
            (span.contains(&offset) || is_endless && span.end <= offset)
                && !self.is_patched(statement)
        })
    }

    fn is_patched(&self, statement: &Statement) -> bool {
        let start = self.tokens.start(statement.tokens.start);
        let mut earlier = self.patches.range(..=start);
        earlier
            .next_back()
            .is_some_and(|(_, (end, _))| start < *end)
    }

    /// A stand-in has no type, so a literal beside it becomes `f32` or `i64`. Whether an error is
    /// about those types, in a statement that depends on a stand-in.
    fn may_follow(&self, error: &Error, statement: &Statement) -> bool {
        let names = |own: &Statement| {
            own.tokens
                .clone()
                .filter_map(|index| self.tokens.name(index))
        };
        let mut untyped = FxHashSet::default();
        for own in &self.blocks.statements {
            if self.is_patched(own) || names(own).any(|name| untyped.contains(&name)) {
                untyped.extend(
                    own.results
                        .iter()
                        .filter_map(|&index| self.tokens.name(index)),
                );
            }
        }
        ["f32", "i64"]
            .iter()
            .any(|own| error.message().contains(own))
            && names(statement).any(|name| untyped.contains(&name))
    }

    fn stand_in(&self, statement: &Statement) -> (Span, String) {
        let name = |&index: &usize| &self.text[self.tokens.span(index..index + 1)];
        let stand_in = match Vec::from_iter(statement.results.iter().map(name)).join(",") {
            results if results.is_empty() => results,
            results => results + "=`?`();",
        };
        (self.tokens.span(statement.tokens.clone()), stand_in)
    }

    fn patched(&self) -> String {
        let (mut patched, mut rest) = (String::new(), 0);
        for (&start, (end, stand_in)) in &self.patches {
            patched.extend([&self.text[rest..start], stand_in]);
            rest = *end;
        }
        patched + &self.text[rest..]
    }

    /// Where an offset of the patched text is in the text, or else the start of the patch that it is in.
    fn unpatched(&self, mut offset: usize) -> Result<usize, usize> {
        for (&start, (end, stand_in)) in &self.patches {
            if (start..start + stand_in.len()).contains(&offset) {
                return Err(start);
            } else if start <= offset {
                offset = offset - stand_in.len() + (end - start);
            }
        }
        Ok(offset)
    }
}
