//! Tests of the `rewrite` command, in one binary so that they link once.

mod arrays;
mod command;
mod graph_text;
mod onnx_files;
mod planning;
mod pooling;
mod protobuf;
mod saving;
