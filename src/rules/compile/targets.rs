//! The targets of all rule files, and what each extends.

use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;

use super::declarations::on_circle;
use super::lines::Draft;
use crate::error::Error;
use crate::ops::{Meaning, Registry};
use crate::rules::load::{Entry, Failures, File, Kind, Library};
use crate::rules::target::{Availability, Target};
use crate::syntax::rules::{self as ast, Item, TargetLine};

/// A user's targets are checked at once. A built-in one is compiled when it is first needed.
pub struct Targets {
    library: Arc<Library>,
    registry: Registry,
    built_in: IndexMap<Box<str>, OnceLock<Target>>,
    /// These hide the built-in ones of their names.
    users: Vec<Target>,
    /// What is allowed, and yet cannot be what its author meant.
    pub warnings: Vec<Error>,
}

/// A target as it is written, with its file.
type Written<'l> = (usize, &'l ast::Target);

impl Targets {
    pub fn new(library: &Arc<Library>, registry: &Registry, failures: &mut Failures) -> Self {
        let names = entries(library, true).map(|(_, entry)| entry.name.clone());
        let mut targets = Self {
            library: library.clone(),
            registry: registry.clone(),
            built_in: names.map(|name| (name, OnceLock::new())).collect(),
            users: Vec::new(),
            warnings: Vec::new(),
        };
        let mut waiting = users_targets(library, failures);
        while !waiting.is_empty() {
            let awaited = |position: usize| {
                let own = waiting[position].1;
                // A target may extend the built-in one that it hides.
                let parent = Some(parent(own)).filter(|&name| {
                    name != own.name.text || !targets.built_in.contains_key(name)
                })?;
                waiting.iter().position(|(_, own)| own.name.text == parent)
            };
            let ready = (0..waiting.len()).find(|&position| awaited(position).is_none());
            let next = waiting.remove(ready.unwrap_or_else(|| on_circle(awaited)));
            targets.add(next, ready.is_none(), failures);
        }
        targets
    }

    fn add(&mut self, (file, written): Written, is_on_circle: bool, failures: &mut Failures) {
        let (source, base) = (&self.library.files[file].source, self.get(parent(written)));
        let mistake = match (base, &written.extends) {
            _ if is_on_circle => {
                let message = "the targets that this one extends form a circle";
                Some(source.error(&written.name.span, message))
            }
            (None, Some(ast::Name { text, span })) => {
                let error = source.error(span, format!("unknown target `{text}`"));
                Some(error.suggesting(text, self.listed().map(|(name, _)| name)))
            }
            _ => None,
        };
        failures.check(file, &written.span, mistake.map_or(Ok(()), Err));
        let (context, blank) = ((&*self.library, &self.registry), Target::default());
        let mut draft = Draft::new(context, (file, written), base.unwrap_or(&blank));
        for line in &written.lines {
            failures.check(file, &written.span, draft.add(line));
        }
        self.warnings.extend(draft.warnings);
        self.users.push(draft.target);
    }

    pub fn get(&self, name: &str) -> Option<&Target> {
        let users = self.users.iter().find(|target| target.name == name);
        users.or_else(|| self.built_in(name))
    }

    /// The name of each, the built-in ones first, with its file and where it starts there.
    pub fn listed(&self) -> impl Iterator<Item = (&str, (&File, usize))> {
        let all = entries(&self.library, true).chain(entries(&self.library, false));
        let placed =
            all.map(|(file, entry)| (&*entry.name, (&self.library.files[file], entry.span.start)));
        IndexMap::<_, _>::from_iter(placed).into_iter()
    }

    fn built_in(&self, name: &str) -> Option<&Target> {
        let compile = || {
            let mut named = entries(&self.library, true).filter(|(_, own)| *own.name == *name);
            let written = named.find_map(written)?;
            let context = (&*self.library, &self.registry);
            let mut draft = match name {
                Target::BARE => Draft::new(context, written, &self.blank()),
                _ => Draft::new(context, written, self.built_in(parent(written.1))?),
            };
            (written.1.lines.iter())
                .try_for_each(|line| draft.add(line))
                .ok()?;
            Some(draft.target)
        };
        let cell = self.built_in.get(name)?;
        Some(cell.get_or_init(|| compile().expect("a test compiles every built-in target")))
    }

    /// What all targets start from: it lacks each declared operator that some target says it has.
    fn blank(&self) -> Target {
        let (library, mut blank) = (&self.library, Target::default());
        // The files of the engines declare no operator, and so need not be parsed for this.
        let declares = |&(file, _): &(usize, &Entry)| {
            (library.files[file].entries.iter()).any(|entry| entry.kind == Kind::Operator)
        };
        let all = entries(library, true)
            .filter(declares)
            .chain(entries(library, false));
        for (file, target) in all.filter_map(written) {
            for line in &target.lines {
                if let TargetLine::Has(paths) | TargetLine::Only(paths) = line {
                    let known = (paths.iter())
                        .flat_map(|path| library.operators(&self.registry, file, path));
                    // What a runtime has of its own stays in a model, whichever the target.
                    let is_built_in = library.files[file].built_in.is_some();
                    let declared = known.flatten().filter(|op| {
                        let is_meant = |own: &Arc<dyn Meaning>| own.is_built_in() || !is_built_in;
                        op.meaning().is_some_and(is_meant) && !op.is_runtimes_own()
                    });
                    let lacking = declared.map(|op| (op, Availability::Lacks { after: 0 }));
                    blank.availability.extend(lacking);
                }
            }
        }
        blank
    }
}

/// The targets of the built-in files, or of the user's.
fn entries(library: &Library, is_built_in: bool) -> impl Iterator<Item = (usize, &Entry)> {
    library.entries().filter(move |(file, entry)| {
        entry.kind == Kind::Target && library.files[*file].built_in.is_some() == is_built_in
    })
}

fn written((file, entry): (usize, &Entry)) -> Option<Written<'_>> {
    match entry.item() {
        Item::Target(target) => Some((file, target)),
        _ => None,
    }
}

/// One target for each name.
fn users_targets<'l>(library: &'l Library, failures: &mut Failures) -> Vec<Written<'l>> {
    let mut found = IndexMap::<&str, Written>::new();
    for (file, target) in entries(library, false).filter_map(written) {
        let name = &target.name.text;
        let (first, _) = *found.entry(name).or_insert((file, target));
        if first != file {
            let other = library.files[first].source.name();
            let message = format!("the target `{name}` is already defined in {other}");
            let error = library.files[file].source.error(&target.name.span, message);
            let help = format!("give yours another name, and let it extend `{name}`");
            failures.add(file, &target.span, error.with_help(help));
        }
    }
    found.into_values().collect()
}

fn parent(target: &ast::Target) -> &str {
    (target.extends.as_ref()).map_or(Target::DEFAULT, |name| &name.text)
}
