//! A position in a document: what surrounds it, and what the name there means.

use std::ops::Range;
use std::path::Path;

use ls_types::Position;

use super::blocks::{Block, Blocks};
use super::scope::{Item, Scope, items_of};
use super::variables::{self, is_slot_name};
use super::workspace::{Document, Language};
use crate::error::Span;
use crate::ops::{Op, Slot};
use crate::rules::{File, Function, identity};
use crate::syntax::lexer::{Token, unescape};
use crate::syntax::pieces::{Piece, pieces};
use crate::syntax::tokens::{Dotted, Tokens};

pub struct Cursor<'a> {
    pub document: &'a Document,
    pub scope: &'a Scope,
    pub tokens: Tokens<'a>,
    pub offset: usize,
    pub outline: Outline<'a>,
}

pub enum Outline<'a> {
    Rules(Vec<Piece<'a>>),
    Graph(Blocks),
}

pub enum Meaning<'a> {
    /// An operator that no rule file declares.
    Operator(Op),
    Item(Item<'a>),
    Native(&'static Function),
    /// A slot, and the name of the operator or family that has it.
    Slot(String, Slot),
    /// A variable or a value, by the token that binds it.
    Variable(usize),
    /// A local function of graph text.
    Local(Dotted, &'a Block),
    File(&'a File),
}

/// The call in whose brackets a token stands directly.
pub struct Call {
    pub callee: Dotted,
    /// The first token of each argument, the one that is being typed included.
    pub arguments: Vec<usize>,
}

impl<'a> Cursor<'a> {
    pub fn new(document: &'a Document, scope: &'a Scope, position: Position) -> Self {
        let tokens = Tokens::new(document.text.as_str());
        Self {
            document,
            scope,
            offset: document.text.offset(position),
            outline: match document.language {
                Language::Rules => Outline::Rules(pieces(&tokens)),
                Language::Graph => Outline::Graph(Blocks::new(&tokens)),
            },
            tokens,
        }
    }

    pub fn text(&self, tokens: Range<usize>) -> &'a str {
        &self.document.text.as_str()[self.tokens.span(tokens)]
    }

    /// What the name or path at the cursor means, and where it is. The cursor may be at its end.
    pub fn meaning(&self) -> Option<(Meaning<'_>, Span)> {
        let tokens = &self.tokens;
        let mut touching = (0..tokens.count_before(self.offset + 1)).rev().take(2);
        touching.find_map(|index| {
            let span = tokens.span(index..index + 1);
            (self.offset <= span.end).then_some(())?;
            if let (Some(Token::Text(path)), "use") = (tokens.get(index), tokens.before(index)) {
                return Some((self.used_file(&unescape(path))?, span));
            }
            let name = tokens.dotted(index)?;
            Some((self.resolve(&name)?, tokens.span(name.tokens)))
        })
    }

    fn resolve(&self, name: &Dotted) -> Option<Meaning<'_>> {
        let (scope, tokens, first) = (self.scope, &self.tokens, name.tokens.start);
        let mut own_items = scope.own_file().into_iter().flat_map(items_of);
        match tokens.before(first) {
            "use" => {
                let file = Some(name.text.strip_prefix("std.")?);
                scope
                    .files()
                    .find(|own| own.built_in == file)
                    .map(Meaning::File)
            }
            _ if let Some(item) =
                own_items.find(|own| own.name_span.start == tokens.start(first)) =>
            {
                Some(Meaning::Item(item))
            }
            "extends" | "target" => scope.item(&["target"], &name.text).map(Meaning::Item),
            _ if is_slot_name(tokens, first)
                && let Some(call) = self.call_around(first) =>
            {
                self.slot(&call.callee.text, &name.text)
            }
            _ if tokens.spelling(name.tokens.end) == "(" => self.callee(&name.text),
            _ => {
                let mut variables = self.variables(first).into_iter();
                let binder = variables.find(|&own| tokens.name(own).as_ref() == Some(&name.text));
                binder
                    .map(Meaning::Variable)
                    .or_else(|| self.operator(&name.text))
            }
        }
    }

    fn used_file(&self, path: &[u8]) -> Option<Meaning<'_>> {
        let (path, own) = (str::from_utf8(path).ok()?, self.scope.own_file()?);
        let folder = Path::new(own.source.name()).parent()?;
        let is_meant = |file: &&File| match own.built_in {
            Some(_) => file.built_in == path.strip_suffix(".rules"),
            None => file.path == Some(identity(&folder.join(path))),
        };
        self.scope.files().find(is_meant).map(Meaning::File)
    }

    fn callee(&self, name: &str) -> Option<Meaning<'_>> {
        let native = || {
            let function = Function::built_in().iter().find(|own| own.name == name);
            function.filter(|_| self.document.language == Language::Rules)
        };
        (self.scope.item(&["let"], name).map(Meaning::Item))
            .or_else(|| native().map(Meaning::Native))
            .or_else(|| self.operator(name))
    }

    /// An operator, or anything else that is called like one.
    fn operator(&self, name: &str) -> Option<Meaning<'_>> {
        if let Some((name, block)) = self.local_functions().find(|own| own.0.text == name) {
            return Some(Meaning::Local(name, block));
        }
        (self
            .scope
            .item(&["pattern", "family", "op"], name)
            .map(Meaning::Item))
        .or_else(|| self.scope.operator(name).map(Meaning::Operator))
    }

    fn slot(&self, callee: &str, name: &str) -> Option<Meaning<'_>> {
        if let Some(mut attributes) = self.local_attributes(callee) {
            let attribute = attributes.find(|&own| self.tokens.name(own).as_deref() == Some(name));
            return attribute.map(Meaning::Variable);
        }
        let op = self.scope.members(callee).into_iter().next()?;
        let slot = op.signature().slots[op.signature().slot(name)?].clone();
        Some(Meaning::Slot(callee.to_owned(), slot))
    }

    pub fn local_functions(&self) -> impl Iterator<Item = (Dotted, &Block)> {
        let blocks = match &self.outline {
            Outline::Graph(blocks) => Some(blocks),
            Outline::Rules(_) => None,
        };
        blocks
            .into_iter()
            .flat_map(|own| own.functions(&self.tokens))
    }

    /// The tokens that name the attributes of a local function.
    pub fn local_attributes(&self, function: &str) -> Option<impl Iterator<Item = usize>> {
        let (_, block) = self.local_functions().find(|own| own.0.text == function)?;
        Some((block.names.iter().copied()).filter(|&own| self.tokens.before(own) == "@"))
    }

    /// The item of a rule file that has started before a token.
    pub fn piece_before(&self, index: usize) -> Option<&Piece<'a>> {
        match &self.outline {
            Outline::Rules(pieces) => pieces.iter().rfind(|own| own.tokens.start < index),
            Outline::Graph(_) => None,
        }
    }

    /// The variables or values that a token can see. The first with each name binds it.
    pub fn variables(&self, index: usize) -> Vec<usize> {
        let tokens = &self.tokens;
        let is_attribute = |own: usize| tokens.before(own) == "@";
        match (&self.outline, self.piece_before(index)) {
            (Outline::Graph(blocks), _) => (blocks.names_at(index))
                .filter(|&own| is_attribute(own) == is_attribute(index))
                .collect(),
            (_, Some(piece)) => variables::visible(tokens, piece, index),
            (_, None) => Vec::new(),
        }
    }

    pub fn call_around(&self, index: usize) -> Option<Call> {
        let tokens = &self.tokens;
        let start = self.piece_before(index).map_or(0, |own| own.tokens.start);
        let mut earlier = at_one_level(tokens, (start..index).rev(), CLOSING, OPENING);
        let open = earlier.find(|&own| OPENING.contains(&tokens.spelling(own)))?;
        let callee = tokens.dotted(
            open.checked_sub(1)
                .filter(|_| tokens.spelling(open) == "(")?,
        )?;
        let commas = at_one_level(tokens, open + 1..tokens.count(), OPENING, CLOSING)
            .filter(|&own| tokens.spelling(own) == ",");
        let arguments = [open]
            .into_iter()
            .chain(commas)
            .map(|own| own + 1)
            .collect();
        Some(Call { callee, arguments })
    }
}

const OPENING: &[&str] = &["(", "[", "{"];
const CLOSING: &[&str] = &[")", "]", "}"];

/// The tokens of a walk that lie in no bracket which it has entered, up to the one that leaves its
/// own level or ends a statement.
fn at_one_level(
    tokens: &Tokens,
    walk: impl Iterator<Item = usize>,
    entering: &[&str],
    leaving: &[&str],
) -> std::vec::IntoIter<usize> {
    let (mut found, mut depth) = (Vec::new(), 0);
    for index in walk {
        let word = tokens.spelling(index);
        match depth {
            _ if entering.contains(&word) => depth += 1,
            0 => found.push(index),
            _ => {
                depth -= usize::from(leaving.contains(&word));
                continue;
            }
        }
        if depth == 0 && (word == ";" || leaving.contains(&word)) {
            break;
        }
    }
    found.into_iter()
}
