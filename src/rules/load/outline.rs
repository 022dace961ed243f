//! The items of a rule file. Those of a built-in file are found by their first words, and parsed
//! only when something needs them.

use std::sync::{Arc, OnceLock};

use crate::error::{Result, Source, Span};
use crate::syntax::rules::{self as ast, Item};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Use,
    Family,
    Pattern,
    Function,
    Operator,
    Rule { is_approx: bool, is_always: bool },
    Target,
}

pub struct Entry {
    pub kind: Kind,
    /// Without its domain, if it has one.
    pub name: Box<str>,
    /// Empty for an item that was parsed with its file, unless it is a rule.
    pub span: Span,
    source: Source,
    item: OnceLock<Item>,
}

impl Entry {
    pub fn item(&self) -> &Item {
        self.item.get_or_init(|| {
            let parsed = ast::parse(&self.source, self.span.clone());
            let item = parsed.ok().and_then(|mut items| items.pop());
            item.expect("a test parses every built-in item")
        })
    }

    fn parsed(source: &Source, item: Item) -> Self {
        let (kind, name) = match &item {
            Item::UseBuiltIn(name) | Item::UseFile(name) => (Kind::Use, &*name.text),
            Item::Family(family) => (Kind::Family, &*family.name.op.name),
            Item::Pattern(pattern) => (Kind::Pattern, &*pattern.name.op.name),
            Item::Function(function) => (Kind::Function, &*function.name.text),
            Item::Operator(operator) => (Kind::Operator, &*operator.name.op.name),
            Item::Rule(rule) => (
                Kind::Rule {
                    is_approx: rule.approx,
                    is_always: rule.always,
                },
                &*rule.name.text,
            ),
            Item::Target(target) => (Kind::Target, &*target.name.text),
        };
        Self {
            kind,
            name: name.into(),
            span: if let Item::Rule(rule) = &item {
                rule.span.clone()
            } else {
                0..0
            },
            source: source.clone(),
            item: item.into(),
        }
    }

    /// The item that starts on this line, if one does.
    fn starting(source: &Source, line: &str, start: usize) -> Option<Self> {
        let (mut is_approx, mut is_always) = (false, false);
        let mut words = line.split([' ', '(', ':', ';']);
        let kind = loop {
            match words.next()? {
                "approx" => is_approx = true,
                "always" => is_always = true,
                "extern" => {}
                "use" => break Kind::Use,
                "family" => break Kind::Family,
                "pattern" => break Kind::Pattern,
                "let" => break Kind::Function,
                "op" => break Kind::Operator,
                "rule" => {
                    break Kind::Rule {
                        is_approx,
                        is_always,
                    };
                }
                "target" => break Kind::Target,
                _ => return None,
            }
        };
        Some(Self {
            kind,
            name: words.next()?.rsplit('.').next()?.into(),
            span: start..start,
            source: source.clone(),
            item: OnceLock::new(),
        })
    }
}

/// A rule file and its items.
#[derive(Clone)]
pub struct Outline {
    pub source: Source,
    pub entries: Arc<[Entry]>,
}

impl Outline {
    /// Parses all of a user's file, so that any mistake in it shows at once.
    pub fn parsed(name: &str, text: &str) -> Result<Self> {
        let source = Source::new(name, text);
        let items = ast::parse(&source, 0..source.text().len())?.into_iter();
        let entries = items.map(|item| Entry::parsed(&source, item)).collect();
        Ok(Self { source, entries })
    }

    /// For a built-in file, where each item starts a line and its further lines are indented.
    pub fn scanned(name: &str, text: &str) -> Self {
        let source = Source::new(name, text);
        let (mut entries, mut start) = (Vec::<Entry>::new(), 0);
        for line in source.text().split('\n') {
            if !line.is_empty() && !line.starts_with("//") {
                if !line.starts_with(' ') {
                    entries.extend(Entry::starting(&source, line, start));
                }
                if let Some(entry) = entries.last_mut() {
                    entry.span.end = start + line.len();
                }
            }
            start += line.len() + 1;
        }
        Self {
            entries: entries.into(),
            source,
        }
    }
}
