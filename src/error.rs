//! The one error type, and the places in source text that it points to.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use codespan_reporting::diagnostic::{Diagnostic, Label};
use codespan_reporting::files::{Files, SimpleFile};
use codespan_reporting::term::{self, termcolor::Buffer};

/// The result of anything that input can make fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns early with a formatted [`Error`].
macro_rules! bail {
    ($($message:tt)*) => { return Err($crate::error::Error::new(format!($($message)*))) };
}
pub(crate) use bail;

/// Returns early with a formatted [`Error`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            $crate::error::bail!($($message)*);
        }
    };
}
pub(crate) use ensure;

/// A range of bytes in a [`Source`].
pub(crate) type Span = Range<usize>;

/// A named text: a rule file or a graph.
#[derive(Clone, Debug)]
pub(crate) struct Source(Arc<(String, String)>);

impl Source {
    /// Drops a leading byte-order mark and ends each line with LF, so that no reader meets the others.
    pub fn new(name: &str, text: &str) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        Self(Arc::new((name.to_owned(), text)))
    }

    pub fn name(&self) -> &str {
        &self.0.0
    }

    pub fn text(&self) -> &str {
        &self.0.1
    }

    pub fn error(&self, span: &Span, message: impl Into<String>) -> Error {
        Error::new(message).at(self, span)
    }

    pub fn position(&self, offset: usize) -> Position {
        let location = self.file().location((), offset).ok();
        Position {
            file: self.name().to_owned(),
            line: location.map_or(1, |at| at.line_number),
            column: location.map_or(1, |at| at.column_number),
        }
    }

    /// Renders a diagnostic whose labels point into this text.
    pub fn render(&self, diagnostic: &Diagnostic<()>, colour: bool) -> String {
        let mut buffer = if colour {
            Buffer::ansi()
        } else {
            Buffer::no_color()
        };
        let config = term::Config::default();
        match term::emit_to_write_style(&mut buffer, &config, &self.file(), diagnostic) {
            Ok(()) => String::from_utf8_lossy(buffer.as_slice())
                .trim_end()
                .to_owned(),
            Err(_) => diagnostic.message.clone(),
        }
    }

    fn file(&self) -> SimpleFile<&str, &str> {
        SimpleFile::new(self.name(), self.text())
    }
}

/// A place in a rule file or in graph text.
///
/// ```
/// use tensor_rewrite::{Graph, RuleSet};
///
/// let text = "graph g(x: f32[2]) -> (y) {\n    y = Relu(z);\n}";
/// let error = Graph::from_text("g.graph", text, &RuleSet::standard()?).unwrap_err();
/// assert_eq!(error.position().map(|at| (at.line, at.column)), Some((2, 14)));
/// # Ok::<(), tensor_rewrite::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Position {
    /// The file's path, or the name given to the text.
    pub file: String,
    /// The line, counted from 1.
    pub line: usize,
    /// The column, counted from 1.
    pub column: usize,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// What went wrong, and where. `Display` gives the whole diagnostic, with its source line.
///
/// ```
/// use tensor_rewrite::RuleSet;
///
/// let builder = RuleSet::builder().text("my.rules", "rule twice: Relu(Rleu(x)) => Relu(x);");
/// let error = builder.build().unwrap_err();
/// assert_eq!(error.message(), "unknown operator `Rleu`");
/// assert_eq!(error.position().unwrap().to_string(), "my.rules:1:18");
/// assert_eq!(error.help(), Some("did you mean `Relu`?"));
/// ```
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    message: String,
    place: Option<(Source, Span)>,
    help: Option<String>,
    kind: Kind,
}

/// The causes that a caller inside the crate tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The model's opset has no way to write something.
    Opset,
    /// Too little is known, rather than something being wrong.
    Unprovable,
    Other,
}

impl Error {
    /// An error with no position.
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            message: message.into(),
            place: None,
            help: None,
            kind: Kind::Other,
        }))
    }

    /// The cause, in one line.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Where the mistake is, if it is in a text.
    pub fn position(&self) -> Option<Position> {
        let (source, span) = self.0.place.as_ref()?;
        Some(source.position(span.start))
    }

    /// A suggested fix.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// Points the error into a text, unless it already points somewhere more precise.
    pub(crate) fn at(mut self, source: &Source, span: &Span) -> Self {
        self.0
            .place
            .get_or_insert_with(|| (source.clone(), span.clone()));
        self
    }

    /// Says which file, node or step the error belongs to.
    pub(crate) fn within(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    pub(crate) fn of_kind(mut self, kind: Kind) -> Self {
        self.0.kind = kind;
        self
    }

    pub(crate) fn kind(&self) -> Kind {
        self.0.kind
    }

    pub(crate) fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Suggests the known name that `typed` most resembles, if one is close.
    pub(crate) fn suggesting(
        self,
        typed: &str,
        known: impl IntoIterator<Item: AsRef<str>>,
    ) -> Self {
        let typed = typed.to_lowercase();
        let distance = |name: &str| strsim::osa_distance(&typed, &name.to_lowercase());
        let nearest = known
            .into_iter()
            .map(|name| (distance(name.as_ref()), name.as_ref().to_owned()))
            .min();
        match nearest {
            Some((edits, name)) if edits <= typed.len().div_ceil(3) && edits < typed.len() => {
                self.with_help(format!("did you mean `{name}`?"))
            }
            _ => self,
        }
    }

    pub(crate) fn render(&self, colour: bool) -> String {
        let mut diagnostic = Diagnostic::error().with_message(&self.0.message);
        diagnostic
            .notes
            .extend(self.help().map(|help| format!("help: {help}")));
        match &self.0.place {
            Some((source, span)) => source.render(
                &diagnostic.with_label(Label::primary((), span.clone())),
                colour,
            ),
            None => Source::new("", "").render(&diagnostic, colour),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
