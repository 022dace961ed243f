//! Tests of the `rewrite` command and the library, in one binary so that they link once.

mod arrays;
mod cases;
mod checking;
mod command;
mod damage;
mod editing;
mod editor;
mod explaining;
mod extremes;
mod graph_text;
mod library;
mod manual;
mod mistakes;
mod onnx_files;
mod pictures;
mod planning;
mod pooling;
mod portability;
mod protobuf;
mod readers;
mod rewrites;
mod saving;
mod searching;
mod usage;
mod verifying;
mod weights;
