//! The variables of a rule file, and where each is bound.

use std::ops::Range;

use crate::syntax::lexer::Token;
use crate::syntax::pieces::{LINE_WORDS, Piece};
use crate::syntax::tokens::Tokens;

/// The words of clauses and expressions.
pub const INNER_WORDS: &[&str] = &[
    "and", "by", "else", "false", "for", "if", "in", "inf", "let", "not", "or", "order", "some",
    "true", "where", "worth",
];

/// The tokens of the variables that `index` can see. The first with each name is the one that binds it.
pub fn visible(tokens: &Tokens, piece: &Piece, index: usize) -> Vec<usize> {
    let unit = match (piece.keyword, &piece.name) {
        ("target", _) => {
            let mut lines = piece.lines(tokens).into_iter();
            lines.rfind(|line| line.start < index).unwrap_or_default()
        }
        ("rule" | "pattern" | "let" | "op", Some(name)) => name.tokens.end..piece.tokens.end,
        _ => return Vec::new(),
    };
    let find = |words: &[&str]| {
        let mut all = unit.clone();
        all.find(|&own| words.contains(&tokens.spelling(own)))
            .unwrap_or(unit.end)
    };
    // A right side is written before the clauses that bind some of its variables.
    let clauses = find(&["where"]);
    let right = find(&["=>", "<=>", "where"]);
    let order = (unit.start..right)
        .chain(clauses..unit.end)
        .chain(right..clauses);
    let is_parameter_kind = |own: usize| {
        piece.keyword == "op" && tokens.before(own) == ":" && tokens.spelling(own + 1) != "["
    };
    let variables = order.filter(|&own| is_variable(tokens, own) && !is_parameter_kind(own));
    comprehended(tokens, unit.clone(), index)
        .into_iter()
        .chain(variables)
        .collect()
}

/// Whether the token names a slot in a call, as `perm` does in `Transpose(x, perm = p)`.
pub fn is_slot_name(tokens: &Tokens, index: usize) -> bool {
    tokens.spelling(index + 1) == "=" && ["(", ","].contains(&tokens.before(index))
}

fn is_variable(tokens: &Tokens, index: usize) -> bool {
    let (word, next) = (tokens.spelling(index), tokens.spelling(index + 1));
    let starts_line =
        ["{", ";", "not"].contains(&tokens.before(index)) && LINE_WORDS.contains(&word);
    matches!(tokens.get(index), Some(Token::Word(_) | Token::Quoted(_)))
        && !(word == "_" || INNER_WORDS.contains(&word) || starts_line)
        && !(["(", "."].contains(&next) || tokens.before(index) == ".")
        && !is_slot_name(tokens, index)
}

/// The variable of each `[… for v in …]` around a token, the innermost first.
fn comprehended(tokens: &Tokens, unit: Range<usize>, index: usize) -> Vec<usize> {
    let (mut open, mut found) = (Vec::<(usize, Option<usize>)>::new(), Vec::new());
    for own in unit {
        match (tokens.spelling(own), open.last_mut()) {
            ("[", _) => open.push((own, None)),
            ("for", Some((_, variable))) => *variable = Some(own + 1),
            ("]", Some(&mut (start, variable))) => {
                found.extend(variable.filter(|_| (start..=own).contains(&index)));
                open.pop();
            }
            _ => {}
        }
    }
    found
}
