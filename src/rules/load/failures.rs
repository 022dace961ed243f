//! The items that could not be loaded, and which of them are themselves at fault.

use rustc_hash::FxHashSet;

use super::Library;
use crate::error::{Error, Result, Span};
use crate::syntax::pieces::pieces;
use crate::syntax::tokens::Tokens;

pub struct Failure {
    /// The file and the span of the item, unless a whole file or a kernel has failed.
    pub item: Option<(usize, Span)>,
    /// It may point into a definition that the item uses.
    pub error: Error,
    is_of_syntax: bool,
}

#[derive(Default)]
pub struct Failures(Vec<Failure>);

impl Failures {
    /// The value of a step that concerns an item, if it has succeeded.
    pub fn check<T>(&mut self, file: usize, item: &Span, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.add(file, item, error)).ok()
    }

    pub fn add(&mut self, file: usize, item: &Span, error: Error) {
        self.push(Some((file, item.clone())), error, false);
    }

    pub(super) fn add_syntax_error(&mut self, file: usize, item: Span, error: Error) {
        self.push(Some((file, item)), error, true);
    }

    pub fn add_general(&mut self, error: Error) {
        self.push(None, error, false);
    }

    fn push(&mut self, item: Option<(usize, Span)>, error: Error, is_of_syntax: bool) {
        self.0.push(Failure {
            item,
            error,
            is_of_syntax,
        });
    }

    pub fn has(&self, file: usize, item: &Span) -> bool {
        (self.0.iter()).any(|own| own.item == Some((file, item.clone())))
    }

    /// Those that do not merely follow from another, in the order of the files.
    pub fn causes(self, library: &Library) -> Vec<Failure> {
        let missing = Missing::new(&self.0, library);
        let follows = |position: usize| {
            missing.explains(&self.0[position]) || self.is_in_faulty_item(position, library)
        };
        let mut are_causes = Vec::from_iter((0..self.0.len()).map(|own| !follows(own)));
        // Definitions in a circle may each put the blame on the next.
        if let (false, Some(first)) = (are_causes.contains(&true), are_causes.first_mut()) {
            *first = true;
        }
        let causes = self.0.into_iter().zip(are_causes);
        let mut causes =
            Vec::from_iter(causes.filter_map(|(own, is_cause)| is_cause.then_some(own)));
        causes.sort_by_key(|own| {
            let item = own.item.as_ref().map(|(file, span)| (*file, span.start));
            (item, own.error.span().map(|span| span.start))
        });
        causes
    }

    /// Whether an error lies in another item, which has a failure of its own to show.
    fn is_in_faulty_item(&self, position: usize, library: &Library) -> bool {
        let (own, error) = (&self.0[position], &self.0[position].error);
        !own.is_of_syntax
            && !own.holds(error, library)
            && self.0.iter().enumerate().any(|(other, failure)| {
                failure.holds(error, library)
                    && (other < position || failure.holds(&failure.error, library))
            })
    }
}

impl Failure {
    /// Whether an error points into the item.
    pub fn holds(&self, error: &Error, library: &Library) -> bool {
        let places = self.item.as_ref().zip(error.place());
        places.is_some_and(|((file, item), (source, span))| {
            library.files[*file].source.is(source) && (item.start..item.end).contains(&span.start)
        })
    }

    fn text<'l>(&self, library: &'l Library) -> &'l str {
        let text = |(file, span): &(usize, Span)| &library.files[*file].source.text()[span.clone()];
        self.item.as_ref().map_or("", text)
    }
}

/// What the failed items should have given the others.
struct Missing<'l> {
    library: &'l Library,
    names: FxHashSet<String>,
    patterns: FxHashSet<String>,
    /// The files with a `use` that has failed, and so may lack any name.
    files: FxHashSet<usize>,
}

impl<'l> Missing<'l> {
    fn new(failures: &[Failure], library: &'l Library) -> Self {
        let (names, patterns, files) = Default::default();
        let mut missing = Self {
            library,
            names,
            patterns,
            files,
        };
        for failure in failures {
            for piece in pieces(&Tokens::new(failure.text(library))) {
                let name = piece.name.map(|name| name.text);
                match piece.keyword {
                    "use" => missing.files.extend(failure.item.iter().map(|own| own.0)),
                    "rule" => {}
                    keyword => {
                        (missing.patterns).extend(name.clone().filter(|_| keyword == "pattern"));
                        missing.names.extend(name);
                    }
                }
            }
        }
        missing
    }

    fn explains(&self, failure: &Failure) -> bool {
        let (Some((file, item)), Some((source, span))) = (&failure.item, failure.error.place())
        else {
            return false;
        };
        let name = Tokens::new(&source.text()[span.clone()]).dotted(0);
        if let Some(name) = name
            .as_ref()
            .filter(|name| is_unknown(&failure.error, &name.text))
        {
            let mut visible = self.library.files[*file].visible.iter();
            return self.names.contains(&name.text) || visible.any(|own| self.files.contains(own));
        }
        // A rule or a line may stumble over a faulty definition's parameters, or further on over a
        // variable that a faulty pattern leaves unbound.
        let is_called = |name: &str| source.text()[span.start..].starts_with(&format!("{name}("));
        let tokens = Tokens::new(failure.text(self.library));
        let is_definition = |own: &str| ["family", "let", "op", "pattern"].contains(&own);
        let earlier = (0..tokens.count_before(span.end.saturating_sub(item.start))).rev();
        let mut names = (earlier.take_while(|&own| tokens.spelling(own) != ";"))
            .filter_map(|own| tokens.dotted(own));
        !failure.is_of_syntax
            && failure.holds(&failure.error, self.library)
            && !pieces(&tokens).iter().any(|own| is_definition(own.keyword))
            && (name.is_some_and(|name| self.names.contains(&name.text) && is_called(&name.text))
                || names.any(|name| self.patterns.contains(&name.text)))
    }
}

/// Whether the error is that nothing has this name.
fn is_unknown(error: &Error, name: &str) -> bool {
    let says = |kind: &&str| {
        error
            .message()
            .ends_with(&format!("unknown {kind} `{name}`"))
    };
    ["operator", "function", "target"].iter().any(says)
}
