//! The texts that the editor has open, and the rule files that go with each.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use ls_types::{TextDocumentItem, Uri, VersionedTextDocumentIdentifier};

use super::scope::{Draft, Scope};
use super::text::Text;
use crate::error::Result;
use crate::formats::Format;
use crate::rules::{Buffers, RuleSet, RuleSetBuilder, identity};

pub struct Workspace {
    /// The paths of `--rules`.
    rules: Vec<PathBuf>,
    documents: IndexMap<Uri, Document>,
    /// The documents whose mistakes may have changed, closed ones among them.
    pub stale: Vec<Uri>,
}

pub struct Document {
    pub uri: Uri,
    /// `None` for a text that has no file.
    pub path: Option<PathBuf>,
    pub language: Language,
    pub version: i32,
    pub text: Text,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Rules,
    Graph,
}

impl Workspace {
    pub fn new(rules: Vec<PathBuf>) -> Self {
        Self {
            rules,
            documents: IndexMap::new(),
            stale: Vec::new(),
        }
    }

    pub fn open(&mut self, item: TextDocumentItem) {
        let is_file = item.uri.scheme().as_str() == "file";
        let path = item
            .uri
            .to_file_path()
            .filter(|_| is_file)
            .map(PathBuf::from);
        let is_graph = item.language_id == "rewrite-graph"
            || path.as_deref().and_then(Format::of) == Some(Format::Text);
        let document = Document {
            uri: item.uri.clone(),
            path,
            language: if is_graph {
                Language::Graph
            } else {
                Language::Rules
            },
            version: item.version,
            text: Text::new(&item.text),
        };
        self.documents.insert(item.uri.clone(), document);
        self.doubt(&item.uri);
    }

    pub fn change(&mut self, changed: &VersionedTextDocumentIdentifier, text: &str) {
        if let Some(document) = self.documents.get_mut(&changed.uri) {
            (document.version, document.text) = (changed.version, Text::new(text));
            self.doubt(&changed.uri);
        }
    }

    pub fn close(&mut self, uri: &Uri) {
        self.doubt(uri);
        self.documents.shift_remove(uri);
    }

    /// Any document may depend on a rule file, and none on a graph.
    fn doubt(&mut self, changed: &Uri) {
        match self.document(changed).map(|own| own.language) {
            Some(Language::Rules) => self.doubt_all(),
            Some(Language::Graph) => self.stale.push(changed.clone()),
            None => {}
        }
    }

    pub fn doubt_all(&mut self) {
        self.stale.extend(self.documents.keys().cloned());
    }

    pub fn document(&self, uri: &Uri) -> Option<&Document> {
        self.documents.get(uri)
    }

    /// The document that shows the file with this [`identity`].
    pub fn document_of(&self, file: &Path) -> Option<&Document> {
        (self.documents.values()).find(|own| own.identity().as_deref() == Some(file))
    }

    /// A rule file is loaded with the others of `--rules` if it is one of them, and else alone.
    /// Graph text goes with those and with the rule file of its name.
    pub fn scope(&self, document: &Document) -> Result<Scope> {
        let given = self.load(match self.rules.is_empty() {
            true => RuleSet::builder().standard(),
            false => self
                .rules
                .iter()
                .fold(RuleSet::builder(), RuleSetBuilder::path),
        })?;
        let alone = |path: &Path| self.load(RuleSet::builder().path(path));
        Ok(match (document.language, &document.path) {
            (Language::Graph, path) => {
                let beside = path.as_ref().map(|own| own.with_extension("rules"));
                let exists =
                    |own: &PathBuf| own.exists() || self.document_of(&identity(own)).is_some();
                let beside = beside.filter(exists).as_deref().map(alone).transpose()?;
                Scope::new(beside.into_iter().chain([given]).collect(), None)
            }
            (Language::Rules, _) if let Some(own) = given.file_of(document) => {
                Scope::new(vec![given], Some(own))
            }
            (Language::Rules, path) => {
                let draft = match path {
                    Some(path) => alone(path)?,
                    None => {
                        self.load(RuleSet::builder().text("untitled", document.text.as_str()))?
                    }
                };
                let own = draft.file_of(document);
                Scope::new(vec![draft], own)
            }
        })
    }

    fn load(&self, builder: RuleSetBuilder) -> Result<Draft> {
        let open = self
            .documents
            .values()
            .filter(|own| own.language == Language::Rules);
        let buffers = open.filter_map(|own| Some((own.identity()?, own.text.as_str().to_owned())));
        let (rules, failures) = builder.draft(Buffers::from_iter(buffers))?;
        Ok(Draft { rules, failures })
    }
}

impl Document {
    pub fn identity(&self) -> Option<PathBuf> {
        self.path.as_deref().map(identity)
    }
}
