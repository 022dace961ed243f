//! The blocks and statements of graph text, whether or not it parses.

use std::ops::Range;

use crate::syntax::tokens::{Dotted, Tokens};

/// All ranges and names are of tokens.
#[derive(Default)]
pub struct Blocks {
    /// In the order in which they start.
    blocks: Vec<Block>,
    /// In the order in which they end, so a subgraph's come before the one that holds it.
    pub statements: Vec<Statement>,
}

/// A graph, a subgraph or a function.
pub struct Block {
    /// From its keyword to its `}`.
    pub tokens: Range<usize>,
    /// Its `{`.
    pub body: usize,
    /// Its inputs and attributes, and then the values of its statements.
    pub names: Vec<usize>,
}

pub struct Statement {
    pub tokens: Range<usize>,
    pub results: Vec<usize>,
}

/// A block whose `}` has not come yet, and where its current statement starts.
struct Open {
    block: usize,
    statement: Option<usize>,
}

impl Blocks {
    pub fn new(tokens: &Tokens) -> Self {
        let (mut all, mut open) = (Self::default(), Vec::<Open>::new());
        let (mut header, mut is_in_settings) = (0, false);
        for index in 0..tokens.count() {
            let word = tokens.spelling(index);
            if let Some(inner) = open.last_mut() {
                let is_end = word == "}" && !is_in_settings;
                if is_end || (inner.statement).is_some_and(|own| starts_next(tokens, index, own)) {
                    all.end_statement(tokens, inner, index);
                }
                if is_end {
                    all.blocks[inner.block].tokens.end = index + 1;
                    open.pop();
                    continue;
                }
                inner.statement.get_or_insert(index);
                if word == ";" {
                    all.end_statement(tokens, inner, index + 1);
                }
            }
            match word {
                "graph" | "function" if starts_block(tokens, index) => header = index,
                "{" if tokens.before(index) == ")" && header < index => {
                    open.push(Open {
                        block: all.blocks.len(),
                        statement: None,
                    });
                    let inputs = (header..index).skip_while(|&own| tokens.spelling(own) != "(");
                    all.blocks.push(Block {
                        tokens: header..tokens.count() + 1,
                        body: index,
                        names: listed_names(tokens, inputs.skip(1), ")"),
                    });
                    header = usize::MAX;
                }
                "{" | "}" | ";" => is_in_settings = word == "{",
                _ => {}
            }
        }
        for mut inner in open.into_iter().rev() {
            all.end_statement(tokens, &mut inner, tokens.count());
        }
        all
    }

    fn end_statement(&mut self, tokens: &Tokens, open: &mut Open, end: usize) {
        if let Some(start) = open.statement.take() {
            let is_constant = tokens.spelling(start) == "const" && tokens.is_name(start + 1);
            let results = listed_names(tokens, start + usize::from(is_constant)..end, "=");
            self.blocks[open.block].names.extend(&results);
            let tokens = start..end;
            self.statements.push(Statement { tokens, results });
        }
    }

    /// The names that a token can see, those of the innermost block first.
    pub fn names_at(&self, index: usize) -> impl Iterator<Item = usize> {
        let around = self
            .blocks
            .iter()
            .rev()
            .filter(move |own| own.tokens.contains(&index));
        around.flat_map(|block| block.names.iter().copied())
    }

    pub fn is_in_body(&self, index: usize) -> bool {
        (self.blocks.iter()).any(|own| (own.body + 1..own.tokens.end).contains(&index))
    }

    /// The local functions, each with its name.
    pub fn functions(&self, tokens: &Tokens) -> impl Iterator<Item = (Dotted, &Block)> {
        let functions =
            (self.blocks.iter()).filter(|own| tokens.spelling(own.tokens.start) == "function");
        functions.filter_map(|own| Some((tokens.dotted(own.tokens.start + 1)?, own)))
    }
}

/// Neither keyword is reserved.
fn starts_block(tokens: &Tokens, keyword: usize) -> bool {
    tokens.is_name(keyword + 1) || tokens.spelling(keyword + 1) == "("
}

/// Whether a line starts another statement, although the one before it has no `;`.
fn starts_next(tokens: &Tokens, index: usize, current: usize) -> bool {
    let binds = ["=", ":"].contains(&tokens.spelling(index + 1))
        || tokens.spelling(index + 1) == "," && tokens.before(index) == ")"
        || tokens.spelling(index) == "const";
    binds && tokens.is_name(index) && tokens.is_level_with(index, current)
}

/// The first name of each entry of a list that `end` closes. There are none if it never does.
fn listed_names(tokens: &Tokens, list: impl Iterator<Item = usize>, end: &str) -> Vec<usize> {
    let (mut names, mut depth, mut is_first) = (Vec::new(), 0, true);
    for index in list {
        match tokens.spelling(index) {
            word if word == end && depth == 0 => return names,
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth -= 1,
            "," if depth == 0 => is_first = true,
            "@" => {}
            word if std::mem::take(&mut is_first) && tokens.is_name(index) && word != "_" => {
                names.push(index);
            }
            _ => {}
        }
    }
    Vec::new()
}
