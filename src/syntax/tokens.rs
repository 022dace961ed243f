//! The tokens of a text that may not parse, for finding a way round its mistakes.

use std::ops::Range;

use logos::Logos;

use super::lexer::{Token, classify, unescape};
use crate::error::Span;

/// Methods take the index of a token, and any index will do.
pub struct Tokens<'s> {
    all: Vec<Placed<'s>>,
    /// The length of the text.
    end: usize,
}

struct Placed<'s> {
    token: Token<'s>,
    span: Span,
    /// How far its line is indented.
    indent: usize,
    starts_line: bool,
}

/// A name, with its domain if it has one.
#[derive(Clone, Debug)]
pub struct Dotted {
    pub text: String,
    pub tokens: Range<usize>,
}

impl<'s> Tokens<'s> {
    /// What the lexer would refuse becomes a symbol.
    pub fn new(text: &'s str) -> Self {
        let (mut all, mut indent, mut gap_start) = (Vec::<Placed>::new(), 0, 0);
        for (token, span) in Token::lexer(text).spanned() {
            let span = text.floor_char_boundary(span.start)..text.ceil_char_boundary(span.end);
            let gap = text.get(gap_start..span.start).unwrap_or_default();
            let starts_line = all.is_empty() || gap.contains('\n');
            if starts_line {
                indent = gap.rsplit('\n').next().map_or(0, str::len);
            }
            gap_start = span.end;
            all.push(Placed {
                token: token.map_or(Token::Symbol(&text[span.clone()]), classify),
                span,
                indent,
                starts_line,
            });
        }
        let end = text.len();
        Self { all, end }
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn get(&self, index: usize) -> Option<Token<'s>> {
        self.all.get(index).map(|own| own.token)
    }

    /// A symbol, or a word in lower case. It is empty for any other token.
    pub fn spelling(&self, index: usize) -> &'s str {
        match self.get(index) {
            Some(Token::Word(text) | Token::Symbol(text)) => text,
            _ => "",
        }
    }

    /// The spelling of the token before this one.
    pub fn before(&self, index: usize) -> &'s str {
        index.checked_sub(1).map_or("", |own| self.spelling(own))
    }

    /// A word in either case, or what stands in backticks.
    pub fn name(&self, index: usize) -> Option<String> {
        match self.get(index)? {
            Token::Word(word) | Token::Capital(word) => Some(word.to_owned()),
            Token::Quoted(text) => Some(String::from_utf8_lossy(&unescape(text)).into_owned()),
            _ => None,
        }
    }

    pub fn is_name(&self, index: usize) -> bool {
        let token = self.get(index);
        matches!(
            token,
            Some(Token::Word(_) | Token::Capital(_) | Token::Quoted(_))
        )
    }

    /// The whole name of which the token is a part.
    pub fn dotted(&self, index: usize) -> Option<Dotted> {
        let mut tokens = index..index.checked_add(1)?;
        while tokens.start > 1 && self.before(tokens.start) == "." && self.is_name(tokens.start - 2)
        {
            tokens.start -= 2;
        }
        while self.spelling(tokens.end) == "." && self.is_name(tokens.end + 1) {
            tokens.end += 2;
        }
        let parts = tokens.clone().step_by(2).map(|part| self.name(part));
        let text = parts.collect::<Option<Vec<_>>>()?.join(".");
        Some(Dotted { text, tokens })
    }

    /// Where the token starts, or else where the text ends.
    pub fn start(&self, index: usize) -> usize {
        self.all.get(index).map_or(self.end, |own| own.span.start)
    }

    pub fn span(&self, tokens: Range<usize>) -> Span {
        let (start, last) = (self.start(tokens.start), tokens.last());
        start
            ..last
                .and_then(|own| self.all.get(own))
                .map_or(start, |own| own.span.end)
    }

    /// How many tokens start before an offset.
    pub fn count_before(&self, offset: usize) -> usize {
        self.all.partition_point(|own| own.span.start < offset)
    }

    pub fn starts_line(&self, index: usize) -> bool {
        self.all.get(index).is_some_and(|own| own.starts_line)
    }

    /// Whether the token starts a line that is indented no further than that of `earlier`.
    pub fn is_level_with(&self, index: usize, earlier: usize) -> bool {
        self.starts_line(index) && self.all[index].indent <= self.all[earlier.min(index)].indent
    }
}
