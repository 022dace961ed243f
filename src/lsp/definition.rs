//! Where the name at the cursor is defined.

use std::fs;
use std::path::PathBuf;

use ls_types::{Location, Uri};
use tempfile::TempDir;

use super::cursor::{Cursor, Meaning};
use super::text::Text;
use super::workspace::{Document, Workspace};
use crate::error::{Result, Span};
use crate::formats::disk;
use crate::rules::File;
use crate::syntax::tokens::Tokens;

/// Copies of the built-in files for the editor to open. They last as long as the server.
#[derive(Default)]
pub struct BuiltInFiles(Option<TempDir>);

pub fn locate(
    cursor: &Cursor,
    workspace: &Workspace,
    built_in: &mut BuiltInFiles,
) -> Result<Option<Location>> {
    let within = |document: &Document, span: &Span| {
        Ok(Some(Location::new(
            document.uri.clone(),
            document.text.range(span),
        )))
    };
    let (file, span) = match cursor.meaning().map(|(meaning, _)| meaning) {
        Some(Meaning::Variable(binder)) => {
            return within(cursor.document, &cursor.tokens.span(binder..binder + 1));
        }
        Some(Meaning::Local(name, _)) => {
            return within(cursor.document, &cursor.tokens.span(name.tokens));
        }
        Some(Meaning::Item(item)) => (item.file, item.name_span),
        Some(Meaning::File(file)) => (file, 0..0),
        Some(Meaning::Slot(callee, slot))
            if let Some(item) = cursor.scope.item(&["op"], &callee) =>
        {
            let tokens = Tokens::new(item.text());
            let name =
                (0..tokens.count()).find(|&own| tokens.name(own).as_ref() == Some(&slot.name));
            let name = name.map(|own| tokens.span(own..own + 1));
            let moved = name.map(|own| item.span.start + own.start..item.span.start + own.end);
            (item.file, moved.unwrap_or(item.name_span))
        }
        _ => return Ok(None),
    };
    let path = match (&file.path, file.built_in) {
        _ if cursor.scope.is_own(file) => return within(cursor.document, &span),
        (Some(path), _) if let Some(open) = workspace.document_of(path) => {
            return within(open, &span);
        }
        (Some(path), _) => path.clone(),
        (None, Some(name)) => built_in.copy(name, file)?,
        (None, None) => return Ok(None),
    };
    let range = Text::new(file.source.text()).range(&span);
    Ok(Uri::from_file_path(path).map(|uri| Location::new(uri, range)))
}

impl BuiltInFiles {
    /// The path of a file's copy, which is read-only because an edit there would change nothing.
    fn copy(&mut self, name: &str, file: &File) -> Result<PathBuf> {
        let folder = match &mut self.0 {
            Some(folder) => folder,
            none => {
                let made = TempDir::with_prefix("rewrite-std-");
                none.insert(made.map_err(disk::cannot("write to", &std::env::temp_dir()))?)
            }
        };
        let path = folder.path().join(format!("{name}.rules"));
        let write = || {
            fs::write(&path, file.source.text())?;
            let mut permissions = path.metadata()?.permissions();
            permissions.set_readonly(true);
            fs::set_permissions(&path, permissions)
        };
        if !path.exists() {
            write().map_err(disk::cannot("write", &path))?;
        }
        Ok(path)
    }
}
