//! A client of `rewrite lsp`, which talks to it as an editor does.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use ls_types::Uri;
use lsp_server::{Message, Notification, Request, ResponseError};
use serde_json::{Value, json};

use crate::command::Folder;

pub struct Editor {
    pub folder: Folder,
    server: Child,
    output: BufReader<ChildStdout>,
    /// Numbers both the requests and the versions of documents.
    count: i32,
    /// The text of each open document, by its URI.
    texts: BTreeMap<String, String>,
    /// The latest diagnostics for each URI.
    published: BTreeMap<String, Value>,
}

impl Editor {
    pub fn new() -> Self {
        Self::start(Folder::new(), &[])
    }

    pub fn start(folder: Folder, options: &[&str]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rewrite"));
        command
            .arg("lsp")
            .args(options)
            .current_dir(folder.path(""));
        let mut server = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut editor = Self {
            folder,
            output: BufReader::new(server.stdout.take().unwrap()),
            server,
            count: 0,
            texts: BTreeMap::new(),
            published: BTreeMap::new(),
        };
        let greeting = editor.request("initialize", json!({"capabilities": {}}));
        assert_eq!(greeting.unwrap()["capabilities"]["hoverProvider"], true);
        editor.notify("initialized", json!({}));
        editor
    }

    /// That of a file in the folder, unless the name is a URI already.
    pub fn uri(&self, name: &str) -> String {
        let path = self.folder.path("").canonicalize().unwrap().join(name);
        match name.contains(':') {
            true => name.to_owned(),
            false => Uri::from_file_path(path).unwrap().to_string(),
        }
    }

    fn send(&mut self, message: impl Into<Message>) {
        message
            .into()
            .write(self.server.stdin.as_mut().unwrap())
            .unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(Notification::new(method.to_owned(), params));
    }

    pub fn request(&mut self, method: &str, params: Value) -> Result<Value, ResponseError> {
        self.count += 1;
        self.send(Request::new(self.count.into(), method.to_owned(), params));
        loop {
            match Message::read(&mut self.output).unwrap().unwrap() {
                Message::Response(response) => {
                    assert_eq!(response.id, self.count.into());
                    return response.response_result;
                }
                Message::Notification(Notification { method, params }) => {
                    assert_eq!(method, "textDocument/publishDiagnostics");
                    let uri = params["uri"].as_str().unwrap().to_owned();
                    self.published.insert(uri, params["diagnostics"].clone());
                }
                Message::Request(request) => panic!("{request:?}"),
            }
        }
    }

    /// Opens a document with this text, or changes it.
    pub fn write(&mut self, name: &str, text: &str) {
        self.count += 1;
        let (uri, version) = (self.uri(name), self.count);
        if self.texts.insert(uri.clone(), text.to_owned()).is_some() {
            let document = json!({"uri": uri, "version": version});
            let params = json!({"textDocument": document, "contentChanges": [{"text": text}]});
            self.notify("textDocument/didChange", params);
        } else {
            let language = format!("rewrite-{}", name.rsplit('.').next().unwrap());
            let document =
                json!({"uri": uri, "languageId": language, "version": version, "text": text});
            self.notify("textDocument/didOpen", json!({"textDocument": document}));
        }
    }

    pub fn close(&mut self, name: &str) {
        let uri = self.uri(name);
        self.texts.remove(&uri);
        self.notify(
            "textDocument/didClose",
            json!({"textDocument": {"uri": uri}}),
        );
    }

    /// Each diagnostic of a file: its line, the text that it marks, and its first line.
    pub fn mistakes(&mut self, name: &str) -> Vec<String> {
        // What is known is published before any request is answered.
        self.request("tests/wait", Value::Null).unwrap_err();
        let uri = self.uri(name);
        let shown = |own: &Value| {
            let message = own["message"].as_str().unwrap().lines().next().unwrap();
            format!("{}: {message}", self.marked(&uri, &own["range"]))
        };
        self.published[&uri]
            .as_array()
            .unwrap()
            .iter()
            .map(shown)
            .collect()
    }

    /// The line on which a range starts, counted from 1, and what the range holds of that line.
    pub fn marked(&self, uri: &str, range: &Value) -> String {
        let on_disk = || std::fs::read_to_string(path_of(uri)).unwrap();
        let text = self.texts.get(uri).cloned().unwrap_or_else(on_disk);
        let number = |end: &str, key: &str| range[end][key].as_u64().unwrap() as usize;
        let line = text
            .lines()
            .nth(number("start", "line"))
            .unwrap_or_default();
        let units = Vec::from_iter(line.encode_utf16());
        let marked = &units[number("start", "character")..number("end", "character")];
        format!(
            "{} {}",
            number("start", "line") + 1,
            String::from_utf16(marked).unwrap()
        )
    }

    /// Writes a text, and asks about the place of its `$`.
    pub fn ask(&mut self, method: &str, name: &str, text: &str) -> Value {
        let (before, after) = text.split_once('$').unwrap();
        self.write(name, &format!("{before}{after}"));
        let character = before.rsplit('\n').next().unwrap().encode_utf16().count();
        let position = json!({"line": before.matches('\n').count(), "character": character});
        let params = json!({"textDocument": {"uri": self.uri(name)}, "position": position});
        self.request(&format!("textDocument/{method}"), params)
            .unwrap()
    }

    /// Sends `exit`, and gives the status. Nothing but the protocol may have been written.
    pub fn leave(mut self) -> i32 {
        self.notify("exit", Value::Null);
        let mut rest = String::new();
        self.output.read_to_string(&mut rest).unwrap();
        assert_eq!(rest, "");
        self.server.wait().unwrap().code().unwrap()
    }
}

impl Drop for Editor {
    /// Waiting closes the server's input, upon which it leaves.
    fn drop(&mut self) {
        self.server.wait().unwrap();
    }
}

pub fn path_of(uri: &str) -> PathBuf {
    uri.parse::<Uri>().unwrap().to_file_path().unwrap().into()
}
