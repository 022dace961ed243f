//! The tokens that rule files and graph text share, and the errors of parsing them.

use lalrpop_util::ParseError;
use logos::Logos;

use crate::error::{Error, Source, Span};
use crate::ir::DType;

/// How deep brackets may nest. Parsed trees are walked recursively.
pub const DEEPEST_NESTING: usize = 200;

#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(skip r"[ \t\n\f]+")]
#[logos(skip(r"//[^\n]*", allow_greedy = true))]
pub enum Token<'s> {
    /// A word that does not start in upper case. The grammars pick their keywords out of these.
    #[regex(r"[\p{XID_Start}_]\p{XID_Continue}*")]
    Word(&'s str),
    /// A word that starts in upper case.
    Capital(&'s str),
    ElementType(DType),
    /// A name in backticks, with its escapes still in place.
    #[regex(r"`([^`\\\n]|\\.)*`", inside_quotes)]
    Quoted(&'s str),
    /// A string, with its escapes still in place.
    #[regex(r#""([^"\\\n]|\\.)*""#, inside_quotes)]
    Text(&'s str),
    #[regex(r"[0-9]+")]
    Integer(&'s str),
    #[regex(r"[0-9]+(\.[0-9]+([eE][+-]?[0-9]+)?|[eE][+-]?[0-9]+)")]
    Float(&'s str),
    #[regex(r"[(){}\[\],;:.=@?|~<>+\-*/%]|\.\.|\.\.\.|\?\?|=>|<=>|->|==|!=|<=|>=|\+\+")]
    Symbol(&'s str),
}

fn inside_quotes<'s>(lexer: &logos::Lexer<'s, Token<'s>>) -> &'s str {
    &lexer.slice()[1..lexer.slice().len() - 1]
}

/// Tells the words apart that start in upper case or name an element type.
pub(super) fn classify(token: Token<'_>) -> Token<'_> {
    match token {
        Token::Word(word) if word.starts_with(char::is_uppercase) => Token::Capital(word),
        Token::Word(word) => DType::from_name(word).map_or(token, Token::ElementType),
        _ => token,
    }
}

/// The tokens in one part of `source`, in the form that lalrpop takes.
pub fn tokens(
    source: &Source,
    part: Span,
) -> impl Iterator<Item = Result<(usize, Token<'_>, usize), Error>> {
    let mut depth = 0usize;
    let mut lexer = Token::lexer(&source.text()[..part.end]);
    lexer.bump(part.start);
    lexer.spanned().map(move |(token, span)| {
        let token = match token {
            Ok(token) => classify(token),
            Err(()) => {
                let start = source.text()[span.start..]
                    .chars()
                    .next()
                    .unwrap_or_default();
                let message = match start {
                    '"' | '`' => format!("this {start} is never closed"),
                    other => format!("unexpected character {other:?}"),
                };
                return Err(source.error(&(span.start..span.start + start.len_utf8()), message));
            }
        };
        match token {
            Token::Symbol("(" | "[" | "{") => depth += 1,
            Token::Symbol(")" | "]" | "}") => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > DEEPEST_NESTING {
            return Err(source.error(
                &span,
                format!("brackets nest more than {DEEPEST_NESTING} deep"),
            ));
        }
        Ok((span.start, token, span.end))
    })
}

/// The bytes of a string or quoted name. `\n`, `\r`, `\t` and `\xHH` are escapes; a backslash
/// before anything else stands for that character.
pub fn unescape(quoted: &str) -> Vec<u8> {
    let hex = |digits: &[u8]| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    let (mut rest, mut bytes) = (quoted.as_bytes(), Vec::new());
    loop {
        let (byte, length) = match rest {
            [] => return bytes,
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', b'x', high, low, ..] => hex(&[*high, *low]).map_or((b'x', 2), |byte| (byte, 4)),
            [b'\\', other, ..] => (*other, 2),
            [byte, ..] => (*byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

/// Turns the parser's complaint into a diagnostic.
pub fn syntax_error(source: &Source, error: ParseError<usize, Token<'_>, Error>) -> Error {
    let (span, mut expected) = match error {
        ParseError::User { error } => return error,
        ParseError::InvalidToken { location } => (location..location, Vec::new()),
        ParseError::UnrecognizedEof { location, expected } => (location..location, expected),
        ParseError::UnrecognizedToken {
            token: (start, _, end),
            expected,
        } => (start..end, expected),
        ParseError::ExtraToken {
            token: (start, _, end),
        } => (start..end, Vec::new()),
    };
    // These keywords are names too, so they are expected wherever a name is.
    if expected.iter().any(|terminal| terminal == "NAME") {
        expected.retain(|terminal| !["\"avoids\"", "\"keeps\""].contains(&terminal.as_str()));
    }
    let found = &source.text()[span.clone()];
    let message = match found {
        "" => "unexpected end of file".to_owned(),
        _ => format!("unexpected `{found}`"),
    };
    // lalrpop quotes the terminals that are spelled as they are typed.
    let literal =
        |terminal: &String| Some(terminal.strip_prefix('"')?.strip_suffix('"')?.to_owned());
    let shown =
        |terminal| literal(terminal).map_or(terminal.to_lowercase(), |text| format!("`{text}`"));
    let mut error = source.error(&span, message);
    if (1..=12).contains(&expected.len()) {
        let choices: Vec<_> = expected.iter().map(shown).collect();
        error = error.with_help(format!("expected {}", choices.join(" or ")));
    }
    error.suggesting(found, expected.iter().filter_map(literal))
}
