//! The items and operators that a document can name.

use super::workspace::Document;
use crate::error::Span;
use crate::ir::OpName;
use crate::ops::{Op, Registry};
use crate::rules::{Failure, File, RuleSet};
use crate::syntax::pieces::pieces;
use crate::syntax::rules as ast;
use crate::syntax::tokens::Tokens;

/// Rule files, as far as they could be loaded.
pub struct Draft {
    pub rules: RuleSet,
    pub failures: Vec<Failure>,
}

pub struct Scope {
    /// Where two have one name, it is the first's.
    pub drafts: Vec<Draft>,
    pub registry: Registry,
    /// For a rule file, its position among the files of the first draft.
    own: Option<usize>,
}

/// An item of a rule file, which need not parse.
pub struct Item<'s> {
    pub keyword: &'s str,
    pub name: String,
    pub file: &'s File,
    pub span: Span,
    pub name_span: Span,
}

impl Draft {
    /// The position of the file that a document shows. A copy of a built-in file is that file.
    pub fn file_of(&self, document: &Document) -> Option<usize> {
        let (identity, lines) = (document.identity(), document.text.as_str().lines());
        self.rules.library().files.iter().position(|file| {
            file.is_users
                && (file.path == identity || file.built_in.is_some())
                && file.source.text().lines().eq(lines.clone())
        })
    }
}

impl Scope {
    pub fn new(drafts: Vec<Draft>, own: Option<usize>) -> Self {
        let registries = drafts.iter().rev().map(|draft| draft.rules.registry());
        Self {
            registry: registries.fold(Registry::default(), Registry::joined),
            drafts,
            own,
        }
    }

    pub fn files(&self) -> impl DoubleEndedIterator<Item = &File> {
        self.drafts
            .iter()
            .flat_map(|draft| &draft.rules.library().files)
    }

    pub fn own_file(&self) -> Option<&File> {
        self.files().nth(self.own?)
    }

    pub fn is_own(&self, file: &File) -> bool {
        self.own_file()
            .is_some_and(|own| own.source.is(&file.source))
    }

    /// The items that the document can name, those that hide others first. Operators and targets
    /// are known everywhere, and the rest only in the files that `use` theirs.
    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        let visible = self.own_file().into_iter().flat_map(|own| &own.visible);
        let visible = visible.filter_map(|&position| self.files().nth(position));
        let mut all = Vec::from_iter(self.files());
        all.sort_by_key(|file| file.built_in.is_some());
        let local = (visible.flat_map(items_of))
            .filter(|own| ["family", "pattern", "let"].contains(&own.keyword));
        let global = (all.into_iter().flat_map(items_of))
            .filter(|own| ["op", "target"].contains(&own.keyword));
        local.chain(global)
    }

    pub fn item(&self, keywords: &[&str], name: &str) -> Option<Item<'_>> {
        (self.items()).find(|item| item.name == name && keywords.contains(&item.keyword))
    }

    pub fn operator(&self, name: &str) -> Option<Op> {
        self.registry.find(&op_name(name))
    }

    /// The operator of this name, or the members of the family.
    pub fn members(&self, name: &str) -> Vec<Op> {
        let (op, span) = (op_name(name), 0..0);
        match self.drafts.first().zip(self.own) {
            Some((draft, own)) => (draft.rules.library())
                .operators(&self.registry, own, &ast::Path { op, span })
                .unwrap_or_default(),
            None => Vec::from_iter(self.registry.find(&op)),
        }
    }
}

pub fn items_of(file: &File) -> Vec<Item<'_>> {
    let tokens = Tokens::new(file.source.text());
    let items = pieces(&tokens).into_iter().filter_map(|piece| {
        let name = piece.name?;
        Some(Item {
            keyword: piece.keyword,
            name: name.text,
            file,
            span: tokens.span(piece.tokens),
            name_span: tokens.span(name.tokens),
        })
    });
    items.collect()
}

fn op_name(name: &str) -> OpName {
    match name.rsplit_once('.') {
        Some(("ai.onnx", name)) => OpName::new("", name),
        Some((domain, name)) => OpName::new(domain, name),
        None => OpName::new("", name),
    }
}

impl Item<'_> {
    pub fn text(&self) -> &str {
        &self.file.source.text()[self.span.clone()]
    }

    pub fn documentation(&self) -> String {
        ast::documentation(&self.file.source, self.span.start)
    }
}
