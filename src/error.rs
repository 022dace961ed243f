//! The one error type, and the places in source text that it points to.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use codespan_reporting::diagnostic::{Diagnostic, Label};
use codespan_reporting::files::{Files, SimpleFile};
use codespan_reporting::term::{self, termcolor::Buffer};
use rustc_hash::FxHashSet;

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

/// Returns early with a formatted [`Error`] of the kind `Unsupported`.
macro_rules! unsupported {
    ($($message:tt)*) => {{
        let error = $crate::error::Error::new(format!($($message)*));
        return Err(error.of_kind($crate::error::ErrorKind::Unsupported).into());
    }};
}
pub(crate) use unsupported;

/// Does so unless the condition holds.
macro_rules! ensure_supported {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            $crate::error::unsupported!($($message)*);
        }
    };
}
pub(crate) use ensure_supported;

/// [`Error::of_kind`], for a result.
pub(crate) trait OrKind {
    fn or_kind(self, kind: ErrorKind) -> Self;
}

impl<T> OrKind for Result<T> {
    fn or_kind(self, kind: ErrorKind) -> Self {
        self.map_err(|error| error.of_kind(kind))
    }
}

/// A range of bytes in a [`Source`].
pub(crate) type Span = Range<usize>;

/// A named text: a rule file or a graph.
#[derive(Clone, Debug)]
pub(crate) struct Source(Arc<SimpleFile<String, String>>);

impl Source {
    /// Drops a leading byte-order mark and ends each line with LF, so that no reader meets the others.
    pub fn new(name: &str, text: &str) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        Self(Arc::new(SimpleFile::new(name.to_owned(), text)))
    }

    pub fn name(&self) -> &str {
        self.0.name().as_str()
    }

    pub fn text(&self) -> &str {
        self.0.source().as_str()
    }

    /// Whether the two are one text, and not just alike.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn error(&self, span: &Span, message: impl Into<String>) -> Error {
        Error::new(message).at(self, span)
    }

    /// A part of the text, on one line.
    pub fn quote(&self, span: &Span) -> String {
        Vec::from_iter(self.text()[span.clone()].split_whitespace()).join(" ")
    }

    pub fn position(&self, offset: usize) -> Position {
        let location = self.0.location((), offset).ok();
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
        match term::emit_to_write_style(&mut buffer, &config, &*self.0, diagnostic) {
            Ok(()) => String::from_utf8_lossy(buffer.as_slice())
                .trim_end()
                .to_owned(),
            Err(_) => diagnostic.message.clone(),
        }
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
/// Loading rule files finds all their mistakes at once. `Display` then gives each, as does
/// [`mistakes`](Self::mistakes), and the other methods describe the first.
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
    /// What is too long for the message.
    notes: Vec<String>,
    help: Option<String>,
    kind: ErrorKind,
    reason: Reason,
    /// The further mistakes that were found with this one. None has any of its own.
    later: Vec<Error>,
}

/// What a program can tell of an [`Error`] without reading its message. `Display` gives the name in
/// lower case.
///
/// ```
/// use tensor_rewrite::{ErrorKind, Graph, RuleSet};
///
/// let rules = RuleSet::standard()?;
/// assert_eq!(Graph::load("absent.onnx", &rules).unwrap_err().kind(), ErrorKind::Io);
/// assert_eq!(Graph::from_bytes("graph", &rules).unwrap_err().kind(), ErrorKind::Model);
/// # Ok::<(), tensor_rewrite::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file could not be read or written.
    Io,
    /// A rule file has a mistake.
    Rules,
    /// A model cannot be read or built.
    Model,
    /// An option or an argument is bad, such as an unknown target or an input of the wrong type.
    Argument,
    /// The target, the opset or the format lacks something, or the evaluator has no kernel for it.
    Unsupported,
    /// A run failed on its inputs.
    Evaluation,
    /// A verification or a snapshot test failed.
    Mismatch,
    /// A [`Cancellation`](crate::Cancellation) ended the run.
    Cancelled,
    /// None of these.
    Other,
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The finer causes that a caller inside the crate tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    /// The model's opset has no way to write something.
    Opset,
    /// Too little is known, rather than something being wrong.
    Unprovable,
    /// It stops nothing.
    Warning,
    Other,
}

impl Error {
    /// An error with no position.
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            message: message.into(),
            place: None,
            notes: Vec::new(),
            help: None,
            kind: ErrorKind::Other,
            reason: Reason::Other,
            later: Vec::new(),
        }))
    }

    /// One error for all of these, if there are any. Those that repeat an earlier one are dropped.
    pub(crate) fn of_all(errors: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut seen = FxHashSet::default();
        let mut errors = errors.into_iter().filter(|own| {
            let place = own
                .place()
                .map(|(source, span)| (source.name().to_owned(), span.start));
            seen.insert((place, own.0.message.clone()))
        });
        let mut first = errors.next()?;
        first.0.later.extend(errors);
        Some(first)
    }

    /// Each mistake by itself, in the order of the files. There is at least one.
    ///
    /// ```
    /// use tensor_rewrite::RuleSet;
    ///
    /// let text = "rule a: Rleu(x) => x;\nrule b: Relu(x) => ;";
    /// let error = RuleSet::builder().text("my.rules", text).build().unwrap_err();
    /// let messages = Vec::from_iter(error.mistakes().map(|own| own.message().to_owned()));
    /// assert_eq!(messages, ["unknown operator `Rleu`", "unexpected `;`"]);
    /// ```
    pub fn mistakes(&self) -> impl Iterator<Item = Self> + use<> {
        let mut first = self.clone();
        let later = std::mem::take(&mut first.0.later);
        std::iter::once(first).chain(later)
    }

    /// What sort of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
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

    /// Points the error into a text, wherever it has pointed so far.
    pub(crate) fn moved_to(mut self, source: &Source, span: &Span) -> Self {
        self.0.place = None;
        self.at(source, span)
    }

    pub(crate) fn place(&self) -> Option<&(Source, Span)> {
        self.0.place.as_ref()
    }

    pub(crate) fn span(&self) -> Option<Span> {
        self.place().map(|(_, span)| span.clone())
    }

    /// Says which file, node or step the error belongs to.
    pub(crate) fn within(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// Gives it this kind, unless it has one other than [`Other`](ErrorKind::Other). So a caller
    /// names only what is left, and the kind that a kernel of yours gives its error stays.
    ///
    /// ```
    /// use tensor_rewrite::{Error, ErrorKind};
    ///
    /// let error = Error::new("only f32 is implemented").of_kind(ErrorKind::Unsupported);
    /// assert_eq!(error.of_kind(ErrorKind::Evaluation).kind().to_string(), "unsupported");
    /// ```
    #[must_use]
    pub fn of_kind(mut self, kind: ErrorKind) -> Self {
        if self.0.kind == ErrorKind::Other {
            self.0.kind = kind;
        }
        self
    }

    pub(crate) fn for_reason(mut self, reason: Reason) -> Self {
        self.0.reason = reason;
        self
    }

    pub(crate) fn reason(&self) -> Reason {
        self.0.reason
    }

    pub(crate) fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    pub(crate) fn with_notes(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.0.notes.extend(notes);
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
        let all = std::iter::once(self).chain(&self.0.later);
        Vec::from_iter(all.map(|own| own.render_first(colour))).join("\n\n")
    }

    fn render_first(&self, colour: bool) -> String {
        let diagnostic = match self.0.reason {
            Reason::Warning => Diagnostic::warning(),
            _ => Diagnostic::error(),
        };
        let mut diagnostic =
            (diagnostic.with_message(&self.0.message)).with_notes(self.0.notes.clone());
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

/// As in "1 node" and "2 nodes".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
