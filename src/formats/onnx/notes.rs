//! What a file says beside its graph: the values that it names there, and what a new node inherits.

use bytes::Bytes;
use indexmap::{IndexMap, IndexSet};
use prost::Message;

use super::proto::{
    GraphProto, NodeProto, StringStringEntryProto, TensorAnnotation, TrainingInfoProto,
};
use crate::ir::{Node, Notes};

/// What is left of a message once the graph has taken its share.
pub fn of(rest: &impl Message) -> Notes {
    Notes {
        encoded: rest.encode_to_vec().into(),
        ..Notes::default()
    }
}

/// The metadata of all these nodes, and the first documentation. Of two equal keys the first counts.
pub fn inherited_notes<'n>(sources: impl IntoIterator<Item = &'n Node>) -> Notes {
    let (mut merged, mut entries) = (NodeProto::default(), IndexMap::new());
    for source in sources {
        let own = NodeProto::decode(source.notes.encoded.clone()).unwrap_or_default();
        merged.doc_string = merged.doc_string.or(own.doc_string);
        for entry in own.metadata_props {
            let key = StringStringEntryProto::decode(entry.clone()).map(|entry| entry.key);
            entries.entry(key.unwrap_or_default()).or_insert(entry);
        }
    }
    merged.metadata_props = entries.into_values().collect();
    of(&merged)
}

/// The names that a graph's quantization annotations, or a model's `training` information, may refer to.
pub fn cited_names(graph: &GraphProto, training: &[Bytes]) -> IndexSet<String> {
    let mut names = IndexSet::new();
    let annotations = graph.quantization_annotation.iter().cloned();
    for annotation in annotations.flat_map(TensorAnnotation::decode) {
        names.insert(annotation.tensor_name);
        let parameters = annotation.quant_parameter_tensor_names.into_iter();
        names.extend(parameters.map(|entry| entry.value));
    }
    for info in training.iter().cloned().flat_map(TrainingInfoProto::decode) {
        let bindings = info
            .initialization_binding
            .into_iter()
            .chain(info.update_binding);
        names.extend(bindings.flat_map(|entry| [entry.key, entry.value]));
        let mut graphs = Vec::from_iter(info.algorithm);
        while let Some(graph) = graphs.pop() {
            names.extend(graph.output.into_iter().map(|output| output.name));
            for node in graph.node {
                names.extend(node.input);
                // `Gradient` names its tensors in attributes.
                for attribute in node.attribute {
                    let texts = attribute.strings.into_iter().chain(attribute.s);
                    names.extend(texts.flat_map(String::from_utf8));
                    graphs.extend(attribute.g.map(|inner| *inner));
                }
            }
        }
    }
    names
}
