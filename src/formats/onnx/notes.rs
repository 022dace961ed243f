//! What a file says beside its graph: the values that it names there, and what a new node inherits.

use bytes::Bytes;
use indexmap::{IndexMap, IndexSet};
use prost::Message;

use super::proto::{
    GraphProto, ModelProto, NodeProto, StringStringEntryProto, TensorAnnotation, TrainingInfoProto,
};
use crate::ir::{Graph, Node, Notes, ValueId};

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
    let mut names = IndexSet::from_iter(graph.quantization_annotation.iter().flat_map(names_in));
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

/// Drops the sparse defaults of inputs that are gone. A model that `is_cut` also loses its training
/// information, which is for the whole, and the annotations that name what is gone.
pub fn forget_absent(graph: &mut Graph, is_cut: bool) {
    let names =
        |ids: &[ValueId]| IndexSet::<_>::from_iter(ids.iter().map(|&id| graph[id].name.clone()));
    let (inputs, cited) = (names(&graph.main.inputs), names(&graph.main.cited));
    let mut main = GraphProto::decode(graph.main.notes.encoded.clone()).unwrap_or_default();
    (main.sparse_initializer).retain(|sparse| inputs.contains(&sparse.values.fields.name));
    if is_cut {
        let is_whole = |annotation: &Bytes| names_in(annotation).all(|name| cited.contains(&name));
        main.quantization_annotation.retain(is_whole);
        let still_cited = cited_names(&main, &[]);
        (graph.main.cited).retain(|id| still_cited.contains(&graph.values[id.index()].name));
        let mut model = ModelProto::decode(graph.notes.encoded.clone()).unwrap_or_default();
        model.training_info.clear();
        graph.notes = of(&model);
    }
    graph.main.notes = of(&main);
}

/// Has the file state the oldest IR version that suits its opset and its contents.
pub fn forget_version(graph: &mut Graph) {
    let model = ModelProto::decode(graph.notes.encoded.clone()).unwrap_or_default();
    graph.notes = of(&ModelProto {
        ir_version: 0,
        ..model
    });
}

fn names_in(annotation: &Bytes) -> impl Iterator<Item = String> + use<> {
    let annotation = TensorAnnotation::decode(annotation.clone()).into_iter();
    annotation.flat_map(|own| {
        let parameters = own.quant_parameter_tensor_names.into_iter();
        [own.tensor_name]
            .into_iter()
            .chain(parameters.map(|entry| entry.value))
    })
}
