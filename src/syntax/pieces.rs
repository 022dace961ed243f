//! Cutting a rule file into its items, and a target into its lines, whether or not they parse.

use std::ops::Range;

use super::lexer::Token;
use super::tokens::{Dotted, Tokens};

pub const ITEM_WORDS: &[&str] = &["use", "rule", "family", "pattern", "let", "op", "target"];
pub const MODIFIERS: &[&str] = &["approx", "always", "lowering", "extern"];
/// What a line of a target starts with, `not` aside.
pub const LINE_WORDS: &[&str] = &[
    "only", "has", "lacks", "lowers", "avoids", "keeps", "cost", "fuses", "layout",
];

/// What is, or is meant to be, one item.
pub struct Piece<'s> {
    pub tokens: Range<usize>,
    /// The word after any modifiers. It may be misspelled.
    pub keyword: &'s str,
    pub name: Option<Dotted>,
}

/// Each piece ends with its `;` or `}`, or else where the next item clearly starts.
pub fn pieces<'s>(tokens: &Tokens<'s>) -> Vec<Piece<'s>> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    while start < tokens.count() {
        let keyword = past_modifiers(tokens, start);
        let end = end_of_item(tokens, keyword);
        pieces.push(Piece {
            tokens: start..end,
            keyword: tokens.spelling(keyword),
            name: (tokens.dotted(keyword + 1)).filter(|name| name.tokens.end <= end),
        });
        start = end;
    }
    pieces
}

impl Piece<'_> {
    /// The lines between a target's braces. Each ends with its `;`, or else where the next starts.
    pub fn lines(&self, tokens: &Tokens) -> Vec<Range<usize>> {
        let inside = (self.tokens.clone()).skip_while(|&own| tokens.spelling(own) != "{");
        let mut lines = Vec::<Range<usize>>::new();
        for index in inside
            .skip(1)
            .take_while(|&own| tokens.spelling(own) != "}")
        {
            let word = index + usize::from(tokens.spelling(index) == "not");
            let is_start = tokens.starts_line(index)
                && tokens.before(index) != "not"
                && LINE_WORDS.contains(&tokens.spelling(word))
                && (tokens.is_name(word + 1) || word + 1 == self.tokens.end);
            match lines.last_mut() {
                Some(line) if !is_start && tokens.before(index) != ";" => line.end = index + 1,
                _ => lines.push(index..index + 1),
            }
        }
        lines
    }
}

fn past_modifiers(tokens: &Tokens, mut index: usize) -> usize {
    // No item has more than two, and a run of them is not to be scanned from each.
    for _ in 0..2 {
        index += match [0, 1, 3].map(|ahead| tokens.spelling(index + ahead)) {
            ["approx", "(", ")"] => 4,
            [word, ..] => usize::from(MODIFIERS.contains(&word)),
        };
    }
    index
}

fn end_of_item(tokens: &Tokens, keyword: usize) -> usize {
    let word = tokens.spelling(keyword);
    let may_have_braces = word == "target" || !ITEM_WORDS.contains(&word);
    let mut is_in_braces = false;
    for index in keyword..tokens.count() {
        match tokens.spelling(index) {
            "{" => is_in_braces = may_have_braces,
            "}" if is_in_braces => {
                return index + 1 + usize::from(tokens.spelling(index + 1) == ";");
            }
            ";" if !is_in_braces => return index + 1,
            _ if index > keyword && starts_item(tokens, index) => return index,
            _ => {}
        }
    }
    tokens.count()
}

/// Whether an item starts here, rather than a keyword standing where a name should.
fn starts_item(tokens: &Tokens, index: usize) -> bool {
    let name = past_modifiers(tokens, index) + 1;
    let joins_values = ["and", "else", "for", "if", "in", "or", "where"];
    let is_named = tokens.is_name(name) && !joins_values.contains(&tokens.spelling(name));
    match (tokens.before(name), tokens.spelling(name + 1)) {
        ("rule", ":") if is_named => tokens.before(index) != ")" || tokens.starts_line(index),
        _ if !tokens.starts_line(index) => false,
        ("let", next) => is_named && next == "(",
        ("use", _) => is_named || matches!(tokens.get(name), Some(Token::Text(_))),
        (word, _) => is_named && ITEM_WORDS.contains(&word),
    }
}
