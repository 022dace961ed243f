//! The items of a rule file. Those of a built-in file are found by their first words, and parsed
//! only when something needs them.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::recover;
use crate::error::{Error, Result, Source, Span};
use crate::ops::Registry;
use crate::syntax::rules::{self as ast, Item, Mode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Use,
    Family,
    Pattern,
    Function,
    Operator,
    Rule { is_approx: bool, mode: Mode },
    Target,
}

pub struct Entry {
    pub kind: Kind,
    /// Without its domain, if it has one.
    pub name: Box<str>,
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

    fn parsed(source: &Source, span: Span, item: Item) -> Self {
        let (kind, name) = match &item {
            Item::UseBuiltIn(name) | Item::UseFile(name) => (Kind::Use, &*name.text),
            Item::Family(family) => (Kind::Family, &*family.name.op.name),
            Item::Pattern(pattern) => (Kind::Pattern, &*pattern.name.op.name),
            Item::Function(function) => (Kind::Function, &*function.name.text),
            Item::Operator(operator) => (Kind::Operator, &*operator.name.op.name),
            Item::Rule(rule) => (
                Kind::Rule {
                    is_approx: rule.approx,
                    mode: rule.mode,
                },
                &*rule.name.text,
            ),
            Item::Target(target) => (Kind::Target, &*target.name.text),
        };
        Self {
            kind,
            name: name.into(),
            span: match &item {
                Item::Rule(rule) => rule.span.clone(),
                _ => span,
            },
            source: source.clone(),
            item: item.into(),
        }
    }

    /// The item that starts on this line, if one does.
    fn starting(source: &Source, line: &str, start: usize) -> Option<Self> {
        let (mut is_approx, mut mode) = (false, Mode::Plain);
        let mut words = line.split([' ', '(', ':', ';']);
        let kind = loop {
            match words.next()? {
                "approx" => is_approx = true,
                "always" => mode = Mode::Always,
                "lowering" => mode = Mode::Lowering,
                "extern" => {}
                "use" => break Kind::Use,
                "family" => break Kind::Family,
                "pattern" => break Kind::Pattern,
                "let" => break Kind::Function,
                "op" => break Kind::Operator,
                "rule" => {
                    break Kind::Rule { is_approx, mode };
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
    /// Parses all of a user's file, so that its mistakes show at once. Also gives those, each with
    /// the span of its item, which is left out unless it is a target with lines that are right.
    pub fn parsed(name: &str, text: &str) -> (Self, Vec<(Span, Error)>) {
        let source = Source::new(name, text);
        let (mut entries, mut mistakes) = (Vec::new(), Vec::new());
        let mut names = Names::default();
        for (span, outcome) in recover::parse(&source) {
            match outcome.and_then(|item| names.add(&source, &item).map(|()| item)) {
                Ok(item) => entries.push(Entry::parsed(&source, span, item)),
                Err(error) => mistakes.push((span, error)),
            }
        }
        let entries = entries.into();
        (Self { source, entries }, mistakes)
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

/// Where a file first gives each name, by the kind of thing that has it.
#[derive(Default)]
struct Names(FxHashMap<(&'static str, String), usize>);

impl Names {
    /// Refuses a name that the file gives to two things, or that hides a standard operator.
    fn add(&mut self, source: &Source, item: &Item) -> Result<()> {
        let (space, name, span) = match item {
            Item::UseBuiltIn(_) | Item::UseFile(_) => return Ok(()),
            Item::Rule(ast::RuleItem { name, .. }) => ("a rule", name.text.clone(), &name.span),
            Item::Target(ast::Target { name, .. }) => ("a target", name.text.clone(), &name.span),
            Item::Function(ast::Function { name, .. }) => {
                ("a function", name.text.clone(), &name.span)
            }
            Item::Family(ast::Family { name, .. })
            | Item::Pattern(ast::NamedPattern { name, .. })
            | Item::Operator(ast::Operator { name, .. }) => {
                if Registry::default().find(&name.op).is_some() {
                    let message = format!("`{}` is already a standard operator", name.op);
                    return Err(source.error(&name.span, message));
                }
                (
                    "an operator, family or pattern",
                    name.op.to_string(),
                    &name.span,
                )
            }
        };
        let first = *self.0.entry((space, name.clone())).or_insert(span.start);
        if first == span.start {
            return Ok(());
        }
        let error = source.error(
            span,
            format!("this file already has {space} named `{name}`"),
        );
        Err(error.with_help(format!(
            "the first is on line {}",
            source.position(first).line
        )))
    }
}
