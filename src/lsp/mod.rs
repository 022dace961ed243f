//! A language server for rule files and graph text.
//!
//! Mistakes come from the loader and the reader that the command uses. All else works on tokens,
//! because a text that is being typed seldom parses.

mod blocks;
mod completion;
mod cursor;
mod definition;
mod diagnostics;
mod hover;
mod recovery;
mod scope;
mod text;
mod variables;
mod workspace;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;

use ls_types::notification::{self, Notification};
use ls_types::{self as lsp, TextDocumentPositionParams, request, request::Request};
use lsp_server::{Connection, ErrorCode, Message, Response};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::cursor::Cursor;
use self::definition::BuiltInFiles;
use self::diagnostics::Diagnostics;
use self::workspace::Workspace;
use crate::error::{Error, Result};

struct Server {
    connection: Connection,
    workspace: Workspace,
    diagnostics: Diagnostics,
    built_in: BuiltInFiles,
    is_shut_down: bool,
}

/// Why a request has no answer.
struct Refusal(ErrorCode, String);

/// Serves one editor on the standard streams, and says whether it asked to shut down before it left.
/// `rules` are the paths of `--rules`.
pub fn serve(rules: Vec<PathBuf>) -> Result<bool> {
    let (connection, streams) = Connection::stdio();
    let (id, _) = connection.initialize_start().map_err(broken)?;
    let server = json!({"name": "rewrite", "version": env!("CARGO_PKG_VERSION")});
    let greeting = json!({"capabilities": capabilities(), "serverInfo": server});
    connection.initialize_finish(id, greeting).map_err(broken)?;
    let server = Server {
        connection,
        workspace: Workspace::new(rules),
        diagnostics: Diagnostics::default(),
        built_in: BuiltInFiles::default(),
        is_shut_down: false,
    };
    let was_shut_down = server.run()?;
    streams.join().map_err(broken)?;
    Ok(was_shut_down)
}

fn capabilities() -> lsp::ServerCapabilities {
    let sync = lsp::TextDocumentSyncOptions {
        open_close: Some(true),
        change: Some(lsp::TextDocumentSyncKind::FULL),
        save: Some(true.into()),
        ..Default::default()
    };
    lsp::ServerCapabilities {
        text_document_sync: Some(sync.into()),
        hover_provider: Some(true.into()),
        definition_provider: Some(lsp::OneOf::Left(true)),
        completion_provider: Some(lsp::CompletionOptions {
            trigger_characters: Some(vec![".".to_owned()]),
            ..Default::default()
        }),
        ..Default::default()
    }
}

fn broken(cause: impl Display) -> Error {
    Error::new(format!("cannot talk with the editor: {cause}"))
}

impl Server {
    fn run(mut self) -> Result<bool> {
        while let Some(message) = self.receive()? {
            match message {
                Message::Notification(own) if own.method == notification::Exit::METHOD => break,
                Message::Notification(own) => {
                    // A notification takes no answer, but editors keep a log of standard error.
                    if let Err(Refusal(_, why)) = self.note(&own.method, own.params) {
                        let _ = writeln!(io::stderr(), "cannot read `{}`: {why}", own.method);
                    }
                }
                Message::Request(own) => {
                    self.publish()?;
                    let response = match self.answer(&own.method, own.params) {
                        Ok(answer) => Response::new_ok(own.id, answer),
                        Err(Refusal(code, why)) => Response::new_err(own.id, code as i32, why),
                    };
                    self.send(response)?;
                }
                Message::Response(_) => {}
            }
        }
        Ok(self.is_shut_down)
    }

    /// Texts are checked only while no message waits, so that quick typing leaves no backlog.
    fn receive(&mut self) -> Result<Option<Message>> {
        if let Ok(waiting) = self.connection.receiver.try_recv() {
            return Ok(Some(waiting));
        }
        self.publish()?;
        Ok(self.connection.receiver.recv().ok())
    }

    fn send(&self, message: impl Into<Message>) -> Result<()> {
        self.connection.sender.send(message.into()).map_err(broken)
    }

    fn publish(&mut self) -> Result<()> {
        let method = notification::PublishDiagnostics::METHOD;
        let mut news = self.diagnostics.update(&mut self.workspace).into_iter();
        news.try_for_each(|own| self.send(lsp_server::Notification::new(method.to_owned(), own)))
    }

    fn note(&mut self, method: &str, params: Value) -> Result<(), Refusal> {
        match method {
            _ if self.is_shut_down => {}
            notification::DidOpenTextDocument::METHOD => {
                let params: lsp::DidOpenTextDocumentParams = parse(params)?;
                self.workspace.open(params.text_document);
            }
            notification::DidChangeTextDocument::METHOD => {
                let mut params: lsp::DidChangeTextDocumentParams = parse(params)?;
                if let Some(whole) = params.content_changes.pop() {
                    self.workspace.change(&params.text_document, &whole.text);
                }
            }
            notification::DidCloseTextDocument::METHOD => {
                let params: lsp::DidCloseTextDocumentParams = parse(params)?;
                self.workspace.close(&params.text_document.uri);
            }
            notification::DidSaveTextDocument::METHOD
            | notification::DidChangeWatchedFiles::METHOD => self.workspace.doubt_all(),
            _ => {}
        }
        Ok(())
    }

    fn answer(&mut self, method: &str, params: Value) -> Result<Value, Refusal> {
        let workspace = &self.workspace;
        match method {
            _ if self.is_shut_down => Err(Refusal(
                ErrorCode::InvalidRequest,
                "the server has shut down".to_owned(),
            )),
            request::Shutdown::METHOD => {
                self.is_shut_down = true;
                Ok(Value::Null)
            }
            request::HoverRequest::METHOD => at(workspace, params, |own| Ok(hover::hover(own))),
            request::Completion::METHOD => {
                at(workspace, params, |own| Ok(completion::complete(own)))
            }
            request::GotoDefinition::METHOD => at(workspace, params, |own| {
                definition::locate(own, workspace, &mut self.built_in)
            }),
            _ => Err(Refusal(
                ErrorCode::MethodNotFound,
                format!("`{method}` is not supported"),
            )),
        }
    }
}

/// Answers a request about one position. There is nothing at any position of a text that is not open.
fn at<T: serde::Serialize>(
    workspace: &Workspace,
    params: Value,
    answer: impl FnOnce(&Cursor) -> Result<T>,
) -> Result<Value, Refusal> {
    let params: TextDocumentPositionParams = parse(params)?;
    let Some(document) = workspace.document(&params.text_document.uri) else {
        return Ok(Value::Null);
    };
    let failed = |error: Error| Refusal(ErrorCode::RequestFailed, error.message().to_owned());
    let scope = workspace.scope(document).map_err(failed)?;
    let cursor = Cursor::new(document, &scope, params.position);
    Ok(json!(answer(&cursor).map_err(failed)?))
}

fn parse<T: DeserializeOwned>(params: Value) -> Result<T, Refusal> {
    serde_json::from_value(params)
        .map_err(|error| Refusal(ErrorCode::InvalidParams, error.to_string()))
}
