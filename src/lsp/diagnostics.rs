//! The mistakes in the open documents and in the rule files that they depend on.

use indexmap::{IndexMap, IndexSet};
use ls_types::{Diagnostic, DiagnosticSeverity, PublishDiagnosticsParams, Range, Uri};

use super::recovery;
use super::text::Text;
use super::workspace::{Document, Language, Workspace};
use crate::error::{Error, Reason, Span};
use crate::rules::{Failure, File};

#[derive(Default)]
pub struct Diagnostics {
    /// What checking each open document has found, in it or in a file that is not open.
    found: IndexMap<Uri, Vec<(Uri, Diagnostic)>>,
}

impl Diagnostics {
    /// Checks the stale documents, and gives all the mistakes of each file that this concerns.
    pub fn update(&mut self, workspace: &mut Workspace) -> Vec<PublishDiagnosticsParams> {
        let stale = IndexSet::<Uri>::from_iter(workspace.stale.drain(..));
        let mut concerned = stale.clone();
        for uri in stale {
            let old = self.found.shift_remove(&uri).unwrap_or_default();
            let new = workspace.document(&uri).map(|own| check(own, workspace));
            concerned.extend(
                old.iter()
                    .chain(new.iter().flatten())
                    .map(|own| own.0.clone()),
            );
            self.found.extend(new.map(|new| (uri, new)));
        }
        let publication = |uri: Uri| {
            let mut diagnostics = Vec::new();
            for (_, diagnostic) in self.found.values().flatten().filter(|own| own.0 == uri) {
                if !diagnostics.contains(diagnostic) {
                    diagnostics.push(diagnostic.clone());
                }
            }
            let version = workspace.document(&uri).map(|own| own.version);
            PublishDiagnosticsParams::new(uri, diagnostics, version)
        };
        concerned.into_iter().map(publication).collect()
    }
}

fn check(document: &Document, workspace: &Workspace) -> Vec<(Uri, Diagnostic)> {
    let here = |span: &Span, error: &Error| {
        (
            document.uri.clone(),
            diagnostic(document.text.range(span), error),
        )
    };
    let scope = match workspace.scope(document) {
        Ok(scope) => scope,
        Err(error) => return vec![here(&(0..0), &error)],
    };
    let mut found = Vec::new();
    for draft in &scope.drafts {
        let files = draft.rules.library().files.iter();
        let own = Vec::from_iter(files.filter(|file| scope.is_own(file)));
        found.extend(draft.rules.warnings().iter().filter_map(|warning| {
            let (source, span) = warning.place()?;
            (own.iter().any(|file| file.source.is(source))).then(|| here(span, warning))
        }));
        for Failure { item, error, .. } in &draft.failures {
            let Some((file, item)) = item else {
                found.push(here(&(0..0), error));
                continue;
            };
            let file = &draft.rules.library().files[*file];
            let (span, error) = place_in(file, item, error);
            // A file that is open speaks for itself.
            let closed = file
                .path
                .as_deref()
                .filter(|own| workspace.document_of(own).is_none());
            if scope.is_own(file) {
                found.push(here(&span, &error));
            } else if let Some(uri) = closed.and_then(Uri::from_file_path) {
                found.push((
                    uri,
                    diagnostic(Text::new(file.source.text()).range(&span), &error),
                ));
            }
        }
    }
    if document.language == Language::Graph {
        let (mistakes, _) = recovery::read(document, &scope.registry);
        found.extend(mistakes.iter().map(|(span, error)| here(span, error)));
    }
    found
}

/// An error that points into a definition of another file is shown on the first line of its item.
fn place_in(file: &File, item: &Span, error: &Error) -> (Span, Error) {
    match (error.place(), error.position()) {
        (Some((source, span)), _) if source.is(&file.source) => (span.clone(), error.clone()),
        (_, position) => {
            let line = file.source.text()[item.clone()].lines().next();
            let error = position.into_iter().fold(error.clone(), Error::within);
            (item.start..item.start + line.map_or(0, str::len), error)
        }
    }
}

fn diagnostic(range: Range, error: &Error) -> Diagnostic {
    let help = error.help().map(|help| format!("\nhelp: {help}"));
    Diagnostic {
        range,
        severity: Some(match error.reason() {
            Reason::Warning => DiagnosticSeverity::WARNING,
            _ => DiagnosticSeverity::ERROR,
        }),
        source: Some("rewrite".to_owned()),
        message: error.message().to_owned() + &help.unwrap_or_default(),
        ..Diagnostic::default()
    }
}
