//! Reading rule files, following `use`, and finding what a name means in a file.

mod built_in;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexSet;

use self::built_in::Parsed;
use super::run::Function;
use crate::error::{Error, Result, Source, ensure};
use crate::formats::disk;
use crate::ir::OpName;
use crate::ops::{Op, Registry};
use crate::syntax::rules::{self as ast, Item};

/// How many files may lie between the first and the last of a chain of `use`.
const DEEPEST_USE: usize = 64;

pub struct File {
    pub source: Source,
    pub items: Arc<[Item]>,
    /// For a built-in file, its name after `std.`.
    pub built_in: Option<&'static str>,
    /// Whether the user named it, rather than only `std`.
    pub is_users: bool,
    path: Option<PathBuf>,
    /// The file itself, then those that it uses, directly or not.
    visible: IndexSet<usize>,
}

#[derive(Default)]
pub struct Library {
    pub files: Vec<File>,
    /// The functions that the library's user has written in Rust.
    users: Vec<Function>,
    /// The files whose `use` lines are being followed.
    open: Vec<usize>,
}

impl Library {
    pub fn new(functions: Vec<Function>) -> Result<Self> {
        let mut library = Self::default();
        for function in functions {
            let name = &function.name;
            ensure!(
                library.users.iter().all(|other| other.name != *name),
                "there is already a function named `{name}`"
            );
            library.users.push(function);
        }
        library.add_built_in("targets")?;
        Ok(library)
    }

    pub fn add_standard(&mut self) -> Result<Vec<usize>> {
        built_in::parse_all();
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
        paths
            .iter()
            .try_for_each(|path| self.add_file(path).map(drop))
    }

    pub fn add_text(&mut self, name: &str, text: &str) -> Result<usize> {
        self.add(Parsed::new(name, text)?, None, None)
    }

    fn add_file(&mut self, path: &Path) -> Result<usize> {
        let canonical = path.canonicalize().map_err(disk::cannot("read", path))?;
        if let Some(known) = self
            .files
            .iter()
            .position(|file| file.path.as_ref() == Some(&canonical))
        {
            return self.finished(known);
        }
        let text = std::fs::read_to_string(path).map_err(disk::cannot("read", path))?;
        // A copy of a built-in file is that file, and does not declare its operators again.
        if let Some(name) = built_in::with_text(&text) {
            let index = self.add_built_in(name)?;
            self.files[index].is_users = true;
            return Ok(index);
        }
        self.add(
            Parsed::new(&path.display().to_string(), &text)?,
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
        let (name, parsed) = built_in::file(name)?;
        self.add(parsed, Some(name), None)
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
        Parsed { source, items }: Parsed,
        built_in: Option<&'static str>,
        path: Option<PathBuf>,
    ) -> Result<usize> {
        ensure!(
            self.open.len() < DEEPEST_USE,
            "`use` nests more than {DEEPEST_USE} files deep"
        );
        let index = self.files.len();
        check_names(&source, &items)?;
        let folder = Path::new(source.name())
            .parent()
            .unwrap_or(Path::new(""))
            .to_owned();
        let is_users = built_in.is_none();
        self.files.push(File {
            source: source.clone(),
            items: items.clone(),
            built_in,
            is_users,
            path,
            visible: [index].into(),
        });
        self.open.push(index);
        for item in items.iter() {
            let (used, name) = match item {
                Item::UseFile(name) if built_in.is_some() => (
                    self.add_built_in(name.text.trim_end_matches(".rules"))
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
            for used in used.map_err(|error| error.at(&source, &name.span))? {
                let visible = self.files[used].visible.clone();
                self.files[index].visible.extend(visible);
            }
        }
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

    /// Every item of every file, with its file.
    pub fn items(&self) -> impl Iterator<Item = (usize, &Item)> {
        self.items_of(0..self.files.len())
    }

    fn items_of(&self, files: impl Iterator<Item = usize>) -> impl Iterator<Item = (usize, &Item)> {
        files.flat_map(|file| self.files[file].items.iter().map(move |item| (file, item)))
    }

    fn visible(&self, file: usize) -> impl Iterator<Item = (usize, &Item)> {
        self.items_of(self.files[file].visible.iter().copied())
    }

    pub fn family(&self, file: usize, name: &OpName) -> Option<(usize, &ast::Family)> {
        self.visible(file).find_map(|(file, item)| match item {
            Item::Family(family) if family.name.op == *name => Some((file, family)),
            _ => None,
        })
    }

    pub fn pattern(&self, file: usize, name: &OpName) -> Option<(usize, &ast::NamedPattern)> {
        self.visible(file).find_map(|(file, item)| match item {
            Item::Pattern(pattern) if pattern.name.op == *name => Some((file, pattern)),
            _ => None,
        })
    }

    pub fn function(&self, file: usize, name: &str) -> Option<(usize, &ast::Function)> {
        self.visible(file).find_map(|(file, item)| match item {
            Item::Function(function) if function.name.text == name => Some((file, function)),
            _ => None,
        })
    }

    /// The functions written in Rust. In a user's file, the user's own hide the built-in ones.
    pub fn native(&self, file: usize) -> impl Iterator<Item = &Function> {
        let is_users = self.files[file].built_in.is_none();
        let users = self.users.iter().filter(move |_| is_users);
        users.chain(Function::built_in())
    }

    pub fn function_names(&self, file: usize) -> impl Iterator<Item = String> {
        self.visible(file).filter_map(|(_, item)| match item {
            Item::Function(function) => Some(function.name.text.clone()),
            _ => None,
        })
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
        let named = self.visible(file).filter_map(|(_, item)| match item {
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

/// `std` or `std.NAME`, if that is what a path means.
pub fn built_in_name(path: &Path) -> Option<&str> {
    let name = path.to_str().filter(|_| !path.is_file())?;
    (name == "std" || name.starts_with("std.")).then_some(name)
}

/// Refuses a name that a file gives to two things, or that hides a standard operator.
fn check_names(source: &Source, items: &[Item]) -> Result<()> {
    let mut seen = rustc_hash::FxHashMap::default();
    for item in items {
        let (space, name, span) = match item {
            Item::UseBuiltIn(_) | Item::UseFile(_) => continue,
            Item::Rule(ast::RuleItem { name, .. }) => ("a rule", name.text.clone(), &name.span),
            Item::Target(ast::Target { name, .. }) => ("a target", name.text.clone(), &name.span),
            Item::Function(ast::Function { name, .. }) => {
                ("a function", name.text.clone(), &name.span)
            }
            Item::Family(ast::Family { name, .. })
            | Item::Pattern(ast::NamedPattern { name, .. })
            | Item::Operator(ast::Operator { name, .. }) => {
                if Registry::default().find(&name.op).is_some() {
                    return Err(source.error(
                        &name.span,
                        format!("`{}` is already a standard operator", name.op),
                    ));
                }
                (
                    "an operator, family or pattern",
                    name.op.to_string(),
                    &name.span,
                )
            }
        };
        if let Some(first) = seen.insert((space, name.clone()), span.start) {
            let error = source.error(
                span,
                format!("this file already has {space} named `{name}`"),
            );
            return Err(error.with_help(format!(
                "the first is on line {}",
                source.position(first).line
            )));
        }
    }
    Ok(())
}
