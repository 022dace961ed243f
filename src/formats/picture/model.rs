//! From a model to a diagram of each of its blocks.

use rustc_hash::FxHashMap;

use super::{Diagram, Role};
use crate::formats::text::brief;
use crate::ir::{Attribute, Block, Graph, Names, Node, Tensor, ValueId};
use crate::ops::{self, Fact, Registry};

/// A constant of more elements counts as a weight.
const LARGEST_SETTING: usize = 8;

/// The main block first, and each subgraph after the block that holds it.
pub fn diagrams(graph: &Graph, registry: &Registry) -> Vec<Diagram> {
    let facts = ops::infer_values(graph, registry).facts;
    let functions = graph.functions.iter();
    let functions = functions.map(|function| (format!("function {}", function.op), &function.body));
    let mut diagrams = Vec::new();
    for (title, root) in [(graph.main.name.clone(), &graph.main)]
        .into_iter()
        .chain(functions)
    {
        let drawer = Drawer {
            graph,
            facts: &facts,
            names: Names::new(graph, root, [].into_iter()),
        };
        diagrams.push(drawer.block(&title, root));
        for node in root.all_nodes() {
            for (slot, attribute) in &node.attributes {
                if let Attribute::Graph(block) = attribute {
                    let title = format!("{slot} of {}", graph.describe(node));
                    diagrams.push(drawer.block(&title, block));
                }
            }
        }
    }
    diagrams
}

struct Drawer<'g> {
    graph: &'g Graph,
    facts: &'g [Fact],
    names: Names<'g>,
}

impl Drawer<'_> {
    fn block(&self, title: &str, block: &Block) -> Diagram {
        let mut diagram = Diagram::titled(title);
        let mut sources = FxHashMap::default();
        let ends = |id: ValueId| [self.names[id].to_owned(), self.ty(id)];
        for &input in &block.inputs {
            sources.insert(input, diagram.add(Role::Interface, &ends(input), "", []));
        }
        for node in &block.nodes {
            let computed = node.reads().filter(|&id| self.graph[id].constant.is_none());
            let reads = computed.map(|id| (sources.get(&id).copied(), &self.names[id]));
            let role = match self
                .constants(node)
                .any(|tensor| tensor.size() > LARGEST_SETTING)
            {
                true => Role::Weighted,
                false => Role::Operator,
            };
            let shape = diagram.add(role, &self.lines(node), self.graph.name_of(node), reads);
            sources.extend(node.results.iter().flatten().map(|&result| (result, shape)));
        }
        for &output in &block.outputs {
            let source = sources.get(&output).copied();
            let read = source.map(|_| (source, &self.names[output]));
            diagram.add(Role::Interface, &ends(output), "", read);
        }
        diagram
    }

    fn ty(&self, id: ValueId) -> String {
        self.facts[id.index()].ty.to_string()
    }

    fn constants(&self, node: &Node) -> impl Iterator<Item = &Tensor> {
        let operands = node.operands.iter().flatten();
        operands.filter_map(|&id| self.graph[id].constant.as_ref())
    }

    /// The operator, its constant operands, its attributes and its results' types.
    fn lines(&self, node: &Node) -> Vec<String> {
        let constants = self.constants(node);
        let constants = constants.map(|tensor| format!("const {}", brief(tensor)));
        let attributes = node.attributes.iter();
        let attributes = attributes.map(|(slot, value)| format!("{slot} = {}", shown(value)));
        let types = node.results.iter().flatten().map(|&id| self.ty(id));
        let heading = [node.op.to_string()].into_iter();
        heading
            .chain(constants)
            .chain(attributes)
            .chain(types)
            .collect()
    }
}

fn shown(attribute: &Attribute) -> String {
    match attribute {
        Attribute::Int(value) => value.to_string(),
        Attribute::Float(value) => format!("{value:?}"),
        Attribute::String(bytes) => format!("{:?}", String::from_utf8_lossy(bytes)),
        Attribute::Ints(values) => brief(&Tensor::vector(values.clone())),
        Attribute::Floats(values) => brief(&Tensor::vector(values.clone())),
        Attribute::Tensor(tensor) => brief(tensor),
        Attribute::Graph(_) => "graph".into(),
        Attribute::Reference(name, _) => format!("@{name}"),
        Attribute::Strings(_) | Attribute::Encoded(_) => "…".into(),
    }
}
