//! Reading rule files, following `use`, and finding what a name means in a file.

mod built_in;
mod failures;
mod needs;
mod outline;
mod recover;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

pub use self::built_in::names as built_in_names;
pub use self::failures::{Failure, Failures};
pub use self::needs::Needs;
use self::outline::Outline;
pub use self::outline::{Entry, Kind};
use super::run::Function;
use crate::error::{Error, Result, Source, Span, ensure};
use crate::formats::disk;
use crate::ir::OpName;
use crate::ops::{Op, Registry};
use crate::syntax::rules::{self as ast, Item};

/// How many files may lie between the first and the last of a chain of `use`.
const DEEPEST_USE: usize = 64;

/// The texts that an editor holds, by the [`identity`] of their files. They may not have been saved.
pub type Buffers = FxHashMap<PathBuf, String>;

pub struct File {
    pub source: Source,
    pub entries: Arc<[Entry]>,
    /// For a built-in file, its name after `std.`.
    pub built_in: Option<&'static str>,
    /// Whether the user named it, rather than only `std`.
    pub is_users: bool,
    /// The positions of its families, named patterns and functions, sorted by name.
    definitions: Vec<usize>,
    /// The [`identity`] of a file that was read by its path.
    pub path: Option<PathBuf>,
    /// The file itself, then those that it uses, directly or not. The built-in ones come last, so
    /// that a name which they gain cannot change what a user's file means.
    pub visible: IndexSet<usize>,
}

#[derive(Default)]
pub struct Library {
    pub files: Vec<File>,
    /// The functions that the library's user has written in Rust.
    users: Vec<Function>,
    /// The files whose `use` lines are being followed.
    open: Vec<usize>,
    buffers: Buffers,
    /// The operators that the user's files declare.
    users_operators: Vec<String>,
    /// What has gone wrong in reading the files.
    pub(super) failures: Failures,
}

impl Library {
    pub fn new(functions: Vec<Function>, buffers: Buffers) -> Result<Self> {
        let mut library = Self {
            buffers,
            ..Self::default()
        };
        for function in functions {
            let name = &function.name;
            ensure!(
                library.users.iter().all(|other| other.name != *name),
                "there is already a function named `{name}`"
            );
            library.users.push(function);
        }
        for name in ["targets"].into_iter().chain(built_in::parts("targets")) {
            library.add_built_in(name)?;
        }
        Ok(library)
    }

    pub fn add_standard(&mut self) -> Result<Vec<usize>> {
        built_in::names()
            .map(|name| self.add_built_in(name))
            .collect()
    }

    pub fn add_path(&mut self, path: &Path) -> Result<()> {
        if let Some(name) = built_in_name(path) {
            return self.use_built_in(name).map(drop);
        }
        if !path.is_dir() {
            return self.add_file(path).map(drop);
        }
        let entries = path
            .read_dir()
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = entries.map_err(disk::cannot("read", path))?;
        // Hidden files are other programs', such as the `._name.rules` that macOS leaves.
        let is_hidden = |path: &Path| {
            path.file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        };
        paths.retain(|path| {
            path.extension()
                .is_some_and(|end| end.eq_ignore_ascii_case("rules"))
                && !is_hidden(path)
        });
        ensure!(!paths.is_empty(), "{} has no .rules file", path.display());
        paths.sort();
        for path in paths {
            if let Err(error) = self.add_file(&path) {
                self.failures.add_general(error);
            }
        }
        Ok(())
    }

    pub fn add_text(&mut self, name: &str, text: &str) -> Result<usize> {
        self.add(Outline::parsed(name, text), None, None)
    }

    fn add_file(&mut self, path: &Path) -> Result<usize> {
        let canonical = identity(path);
        if let Some(known) = self
            .files
            .iter()
            .position(|file| file.path.as_ref() == Some(&canonical))
        {
            return self.finished(known);
        }
        let text = match self.buffers.get(&canonical) {
            Some(text) => text.clone(),
            None => std::fs::read_to_string(path).map_err(disk::cannot("read", path))?,
        };
        // A copy of a built-in file is that file, and does not declare its operators again.
        if let Some(name) = built_in::with_text(&text) {
            for name in built_in::parts(name).chain([name]) {
                let index = self.add_built_in(name)?;
                self.files[index].is_users = true;
            }
            return self.add_built_in(name);
        }
        self.add(
            Outline::parsed(&path.display().to_string(), &text),
            None,
            Some(canonical),
        )
    }

    fn add_built_in(&mut self, name: &str) -> Result<usize> {
        if let Some(known) = self
            .files
            .iter()
            .position(|file| file.built_in == Some(name))
        {
            return self.finished(known);
        }
        let (name, outline) = built_in::file(name)?;
        self.add((outline, Vec::new()), Some(name), None)
    }

    fn finished(&self, file: usize) -> Result<usize> {
        let Some(start) = self.open.iter().position(|&open| open == file) else {
            return Ok(file);
        };
        let names = self.open[start..]
            .iter()
            .chain([&file])
            .map(|&file| self.files[file].source.name());
        Err(Error::new(format!(
            "circular `use`: {}",
            names.collect::<Vec<_>>().join(" uses ")
        )))
    }

    fn add(
        &mut self,
        (Outline { source, entries }, mistakes): (Outline, Vec<(Span, Error)>),
        built_in: Option<&'static str>,
        path: Option<PathBuf>,
    ) -> Result<usize> {
        ensure!(
            self.open.len() < DEEPEST_USE,
            "`use` nests more than {DEEPEST_USE} files deep"
        );
        let index = self.files.len();
        for (item, error) in mistakes {
            self.failures.add_syntax_error(index, item, error);
        }
        let folder = Path::new(source.name())
            .parent()
            .unwrap_or(Path::new(""))
            .to_owned();
        let is_users = built_in.is_none();
        for entry in entries.iter().filter(|_| is_users) {
            if let Item::Operator(operator) = entry.item() {
                self.users_operators.push(operator.name.op.to_string());
            }
        }
        let is_definition = |&position: &usize| {
            matches!(
                entries[position].kind,
                Kind::Family | Kind::Pattern | Kind::Function
            )
        };
        let mut definitions = Vec::from_iter((0..entries.len()).filter(is_definition));
        definitions.sort_by_key(|&position| &entries[position].name);
        self.files.push(File {
            definitions,
            source: source.clone(),
            entries: entries.clone(),
            built_in,
            is_users,
            path,
            visible: [index].into(),
        });
        self.open.push(index);
        for entry in entries.iter().filter(|entry| entry.kind == Kind::Use) {
            let (used, name) = match entry.item() {
                Item::UseFile(name) if let Some(home) = built_in => (
                    self.add_built_in(&built_in::relative(home, &name.text))
                        .map(|one| vec![one]),
                    name,
                ),
                Item::UseFile(name) => (
                    self.add_file(&folder.join(&name.text)).map(|one| vec![one]),
                    name,
                ),
                Item::UseBuiltIn(name) => (self.use_built_in(&name.text), name),
                _ => continue,
            };
            let used = used.map_err(|error| error.at(&source, &name.span));
            for used in (self.failures.check(index, &entry.span, used)).unwrap_or_default() {
                let visible = self.files[used].visible.clone();
                self.files[index].visible.extend(visible);
            }
        }
        let mut visible = std::mem::take(&mut self.files[index].visible);
        visible.sort_by_cached_key(|&file| self.files[file].built_in.is_some());
        self.files[index].visible = visible;
        self.open.pop();
        Ok(index)
    }

    fn use_built_in(&mut self, name: &str) -> Result<Vec<usize>> {
        match name.strip_prefix("std.") {
            Some(file) => Ok(vec![self.add_built_in(file)?]),
            None if name == "std" => self.add_standard(),
            None => Err(
                Error::new(format!("`{name}` is not `std` or one of its files")).with_help(
                    format!(
                        "a file of your own goes in quotes: `use \"{}.rules\";`",
                        name.trim_end_matches(".rules")
                    ),
                ),
            ),
        }
    }

    /// Whether a part of a built-in file speaks of an operator of ONNX Runtime that the user
    /// declares in a way of their own, and so is left out.
    pub fn is_superseded(&self, file: usize, span: &Span) -> bool {
        let text = || &self.files[file].source.text()[span.clone()];
        let is_meant = |name: &String| {
            name.starts_with("com.microsoft.") && text().contains(&format!("{name}("))
        };
        !self.is_own(file) && self.users_operators.iter().any(is_meant)
    }

    /// Every entry of every file, with its file.
    pub fn entries(&self) -> impl Iterator<Item = (usize, &Entry)> {
        self.entries_of(0..self.files.len())
    }

    /// The items of one kind, each with its file.
    pub fn items(&self, kind: Kind) -> impl Iterator<Item = (usize, &Item)> {
        let entries = self.entries().filter(move |(_, entry)| entry.kind == kind);
        entries.map(|(file, entry)| (file, entry.item()))
    }

    fn entries_of(
        &self,
        files: impl Iterator<Item = usize>,
    ) -> impl Iterator<Item = (usize, &Entry)> {
        files.flat_map(|file| {
            self.files[file]
                .entries
                .iter()
                .map(move |entry| (file, entry))
        })
    }

    fn visible(&self, file: usize, kind: Kind) -> impl Iterator<Item = (usize, &Entry)> {
        let entries = self.entries_of(self.files[file].visible.iter().copied());
        entries.filter(move |(_, entry)| entry.kind == kind)
    }

    fn named(&self, file: usize, kind: Kind, name: &str) -> impl Iterator<Item = (usize, &Entry)> {
        self.files[file].visible.iter().flat_map(move |&file| {
            let File {
                entries,
                definitions,
                ..
            } = &self.files[file];
            let first = definitions.partition_point(|&position| *entries[position].name < *name);
            let later = definitions[first..]
                .iter()
                .map(|&position| &entries[position]);
            let named = later.take_while(move |entry| *entry.name == *name);
            named
                .filter(move |entry| entry.kind == kind)
                .map(move |entry| (file, entry))
        })
    }

    pub fn family(&self, file: usize, name: &OpName) -> Option<(usize, &ast::Family)> {
        self.named(file, Kind::Family, &name.name)
            .find_map(|(file, entry)| match entry.item() {
                Item::Family(family) if family.name.op == *name => Some((file, family)),
                _ => None,
            })
    }

    pub fn pattern(&self, file: usize, name: &OpName) -> Option<(usize, &ast::NamedPattern)> {
        let mut patterns = self.named(file, Kind::Pattern, &name.name);
        let found = patterns.find_map(|(file, entry)| match entry.item() {
            Item::Pattern(pattern) if pattern.name.op == *name => Some((file, pattern)),
            _ => None,
        });
        let family = || self.family(file, name).map(|(home, _)| home);
        found
            .filter(|&(home, _)| self.is_own(home) || !family().is_some_and(|own| self.is_own(own)))
    }

    pub fn function(&self, file: usize, name: &str) -> Option<(usize, &ast::Function)> {
        let mut functions = self.named(file, Kind::Function, name);
        let found = functions.find_map(|(file, entry)| match entry.item() {
            Item::Function(function) => Some((file, function)),
            _ => None,
        });
        let is_hidden = self.is_own(file) && self.users.iter().any(|own| own.name == name);
        found.filter(|&(home, _)| self.is_own(home) || !is_hidden)
    }

    fn is_own(&self, file: usize) -> bool {
        self.files[file].built_in.is_none()
    }

    /// The functions written in Rust. In a user's file, the user's own hide the built-in ones.
    pub fn native(&self, file: usize) -> impl Iterator<Item = &Function> {
        let is_users = self.is_own(file);
        let users = self.users.iter().filter(move |_| is_users);
        users.chain(Function::built_in())
    }

    pub fn function_names(&self, file: usize) -> impl Iterator<Item = String> {
        self.visible(file, Kind::Function)
            .map(|(_, entry)| entry.name.to_string())
    }

    /// The operator that a name means in a file, or the members of the family.
    pub fn operators(&self, registry: &Registry, file: usize, path: &ast::Path) -> Result<Vec<Op>> {
        let (mut ops, mut families) = (IndexSet::new(), Vec::new());
        let mut pending = vec![(file, path)];
        while let Some((file, path)) = pending.pop() {
            match self.family(file, &path.op) {
                Some((home, family)) if !families.contains(&(home, &family.name.op)) => {
                    families.push((home, &family.name.op));
                    pending.extend(family.members.iter().rev().map(|member| (home, member)));
                }
                Some(_) => {}
                None => drop(
                    ops.insert(
                        registry
                            .find(&path.op)
                            .ok_or_else(|| self.unknown(registry, file, path))?,
                    ),
                ),
            }
        }
        if ops.is_empty() {
            return Err(self.files[file].source.error(
                &path.span,
                format!("the family `{}` has only itself as a member", path.op),
            ));
        }
        Ok(ops.into_iter().collect())
    }

    fn unknown(&self, registry: &Registry, file: usize, path: &ast::Path) -> Error {
        let entries = self
            .visible(file, Kind::Family)
            .chain(self.visible(file, Kind::Pattern));
        let named = entries.filter_map(|(_, entry)| match entry.item() {
            Item::Family(ast::Family { name, .. })
            | Item::Pattern(ast::NamedPattern { name, .. }) => Some(name.op.to_string()),
            _ => None,
        });
        let mut error = self.files[file]
            .source
            .error(&path.span, format!("unknown operator `{}`", path.op));
        if !path.op.domain.is_empty() {
            error =
                error.with_help("declare it with `op`, or with `extern op` if the runtime has it");
        }
        error.suggesting(&path.op.to_string(), registry.names().chain(named))
    }
}

/// What all the paths to one file have in common, even if it does not exist yet.
pub fn identity(path: &Path) -> PathBuf {
    let by_folder = || {
        Some(
            disk::folder_of(path)
                .canonicalize()
                .ok()?
                .join(path.file_name()?),
        )
    };
    (path.canonicalize().ok().or_else(by_folder)).unwrap_or_else(|| path.to_owned())
}

/// `std` or `std.NAME`, if that is what a path means.
pub fn built_in_name(path: &Path) -> Option<&str> {
    let name = path.to_str().filter(|_| !path.is_file())?;
    (name == "std" || name.starts_with("std.")).then_some(name)
}
