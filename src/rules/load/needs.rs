//! The operators without which a built-in rule cannot match, read off its tokens.

use std::iter::Peekable;
use std::sync::Arc;

use super::Library;
use super::outline::{Entry, Kind};
use crate::syntax::lexer::{self, Token};
use crate::syntax::rules::Item;

/// A graph must have one operator from each list of names.
pub type Needs = Vec<Vec<Arc<str>>>;

impl Library {
    pub fn needs(&self, file: usize, entry: &Entry) -> Needs {
        let source = &self.files[file].source;
        let tokens = lexer::tokens(source, entry.span.clone())
            .flatten()
            .map(|(_, token, _)| token);
        let body = tokens.skip_while(|token| !matches!(token, Token::Symbol(":" | "=")));
        let mut scan = Scan {
            library: self,
            file,
            tokens: body.skip(1).peekable(),
        };
        let left = scan.list();
        match scan.tokens.next() {
            Some(Token::Symbol("<=>")) => either(left, scan.list()),
            _ => left,
        }
    }

    /// The operators that a name stands for.
    fn members(&self, file: usize, name: &str) -> Vec<Arc<str>> {
        match self
            .named(file, Kind::Family, name)
            .next()
            .map(|(home, entry)| (home, entry.item()))
        {
            Some((home, Item::Family(family))) => {
                let members = family.members.iter();
                members
                    .flat_map(|member| self.members(home, &member.op.name))
                    .collect()
            }
            _ => vec![name.into()],
        }
    }
}

struct Scan<'l, I: Iterator> {
    library: &'l Library,
    file: usize,
    tokens: Peekable<I>,
}

impl<'s, I: Iterator<Item = Token<'s>>> Scan<'_, I> {
    /// Patterns with commas between them, each of which may have alternatives.
    fn list(&mut self) -> Needs {
        let mut needs = Needs::new();
        loop {
            let mut one = self.pattern();
            while self.tokens.next_if_eq(&Token::Symbol("|")).is_some() {
                one = either(one, self.pattern());
            }
            needs.extend(one);
            if self.tokens.next_if_eq(&Token::Symbol(",")).is_none() {
                return needs;
            }
        }
    }

    fn pattern(&mut self) -> Needs {
        let is_inside = |token: &Token| {
            !matches!(
                token,
                Token::Symbol("," | "|" | ")" | "]" | ";" | "=>" | "<=>")
                    | Token::Word("where" | "worth")
            )
        };
        let (library, mut needs) = (self.library, Needs::new());
        while let Some(token) = self.tokens.next_if(is_inside) {
            match token {
                Token::Capital(name) => {
                    match library.named(self.file, Kind::Pattern, name).next() {
                        Some((home, pattern)) => needs.extend(library.needs(home, pattern)),
                        None => needs.push(library.members(self.file, name)),
                    }
                }
                Token::Symbol("(" | "[") => {
                    needs.extend(self.list());
                    self.tokens.next();
                }
                Token::Symbol("?") => needs.clear(),
                _ => {}
            }
        }
        needs
    }
}

/// What is needed whichever of the two matches. Inner operators tend to be the rarer ones.
fn either(mut a: Needs, mut b: Needs) -> Needs {
    let mut shared: Needs = a.extract_if(.., |names| b.contains(names)).collect();
    b.retain(|names| !shared.contains(names));
    shared.extend(a.pop().zip(b.pop()).map(|(a, b)| [a, b].concat()));
    shared
}
