//! Parsing a user's file item by item, so that one mistake hides no other.

use crate::error::{Error, Result, Source, Span};
use crate::syntax::pieces::{ITEM_WORDS, Piece, pieces};
use crate::syntax::rules::{self as ast, Item};
use crate::syntax::tokens::Tokens;

/// Each item or mistake, with the span of its item. A target may give both.
pub fn parse(source: &Source) -> Vec<(Span, Result<Item>)> {
    let (tokens, mut parsed) = (Tokens::new(source.text()), Vec::new());
    let mut faulty = None;
    for piece in pieces(&tokens) {
        let (first, span) = (piece.tokens.start, tokens.span(piece.tokens.clone()));
        let is_new = |faulty| {
            ITEM_WORDS.contains(&piece.keyword)
                || tokens.is_level_with(first, faulty) && tokens.is_name(first)
        };
        // What follows a stray `;` is the rest of the faulty item.
        if !faulty.is_none_or(is_new) {
            continue;
        }
        let outcomes = match parse_item(source, &span) {
            Err(error) if piece.keyword == "target" => by_lines(source, &tokens, &piece, error),
            outcome => vec![outcome],
        };
        faulty = outcomes.iter().any(Result::is_err).then_some(first);
        parsed.extend(outcomes.into_iter().map(|own| (span.clone(), own)));
    }
    parsed
}

fn parse_item(source: &Source, span: &Span) -> Result<Item> {
    let parsed = ast::parse(source, span.clone()).map_err(|error| {
        // An item that lacks its end is reported by what stands there instead.
        let further = ast::parse(source, span.start..source.text().len());
        further.err().unwrap_or(error)
    });
    (parsed?.pop()).ok_or_else(|| source.error(span, "expected an item"))
}

/// Blanks out one faulty line of a target after another, and gives their errors and what is left.
fn by_lines(source: &Source, tokens: &Tokens, piece: &Piece, first: Error) -> Vec<Result<Item>> {
    let (span, mut lines) = (tokens.span(piece.tokens.clone()), piece.lines(tokens));
    let (mut text, mut outcomes, mut error) = (source.text().to_owned(), Vec::new(), first);
    // It could be a byte-order mark, which a new source would drop.
    blank(&mut text, 0..span.start);
    loop {
        let at = error.span().unwrap_or_default();
        outcomes.push(Err(error.moved_to(source, &at)));
        // A line that lacks its `;` is noticed at the next token.
        let holds = |line: &Span| {
            let is_ended = tokens.before(line.end) == ";";
            let next = tokens.start(line.end);
            (tokens.start(line.start)..next + usize::from(!is_ended)).contains(&at.start)
        };
        let Some(position) = lines.iter().position(holds) else {
            return outcomes;
        };
        blank(&mut text, tokens.span(lines.remove(position)));
        match parse_item(&Source::new(source.name(), &text), &span) {
            Ok(item) => {
                outcomes.push(Ok(item));
                return outcomes;
            }
            Err(next) => error = next,
        }
    }
}

fn blank(text: &mut String, span: Span) {
    text.replace_range(span.clone(), &" ".repeat(span.len()));
}
