// Runs `rewrite lsp` for rule files and graph text.

const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

function start(fileEvents) {
  const settings = workspace.getConfiguration("rewrite");
  const rules = settings.get("rules").map((path) => `--rules=${path}`);
  const server = { command: settings.get("path"), args: ["lsp", ...rules] };
  const documentSelector = ["rewrite-rules", "rewrite-graph"].flatMap((language) => [
    { language, scheme: "file" },
    { language, scheme: "untitled" },
  ]);
  client = new LanguageClient("rewrite", "tensor-rewrite", server, { documentSelector, synchronize: { fileEvents } });
  return client.start();
}

async function stop() {
  if (client?.isRunning()) {
    await client.stop();
  }
}

exports.activate = (context) => {
  const watcher = workspace.createFileSystemWatcher("**/*.rules");
  const restart = (change) => change.affectsConfiguration("rewrite") && stop().then(() => start(watcher));
  context.subscriptions.push(watcher, workspace.onDidChangeConfiguration(restart));
  return start(watcher);
};

exports.deactivate = stop;
