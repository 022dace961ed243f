//! Telling the keyword `worth` from a name that is spelled alike.
//!
//! It is the keyword wherever a name could not stand: directly after a value, or before one.

use super::lexer::Token;
use crate::error::Result;

type Spanned<'s> = Result<(usize, Token<'s>, usize)>;

/// The words that join values or lead up to one, and so may stand beside a name.
const JOINING_WORDS: &[&str] = &[
    "and", "by", "cost", "else", "extends", "family", "for", "fuses", "has", "if", "in", "lacks",
    "let", "not", "op", "or", "pattern", "rule", "some", "target", "use", "where",
];

/// The same tokens, with the keyword as a symbol.
pub fn marked<'s>(tokens: impl Iterator<Item = Spanned<'s>>) -> impl Iterator<Item = Spanned<'s>> {
    let (mut tokens, mut follows_value) = (tokens.peekable(), false);
    std::iter::from_fn(move || {
        let mut next = tokens.next()?;
        if let Ok((_, token, _)) = &mut next {
            let precedes_value =
                matches!(tokens.peek(), Some(Ok((_, own, _))) if starts_value(*own));
            if *token == Token::Word("worth") && (follows_value || precedes_value) {
                *token = Token::Symbol("worth");
            }
            follows_value = ends_value(*token);
        }
        Some(next)
    })
}

/// Whether a value can start with the token, and none can go on with it.
fn starts_value(token: Token) -> bool {
    match token {
        Token::Word(word) => word == "not" || !JOINING_WORDS.contains(&word) && word != "worth",
        Token::Symbol(_) => false,
        _ => true,
    }
}

fn ends_value(token: Token) -> bool {
    match token {
        // These begin a line of a target.
        Token::Word("avoids" | "keeps" | "layout" | "lowers" | "only") => false,
        Token::Word(word) => !JOINING_WORDS.contains(&word),
        Token::Symbol(symbol) => [")", "]", "?", "..."].contains(&symbol),
        _ => true,
    }
}
