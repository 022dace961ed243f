//! ONNX messages put together field by field, so that tests do not rest on the writer under test.

#[derive(Clone, Default)]
pub struct Message(pub Vec<u8>);

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Message {
    fn varint(mut self, mut value: u64) -> Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    pub fn int(self, field: u64, value: i64) -> Self {
        self.varint(field << 3).varint(value as u64)
    }

    pub fn ints(self, field: u64, values: &[i64]) -> Self {
        values
            .iter()
            .fold(self, |message, &value| message.int(field, value))
    }

    pub fn float(self, field: u64, value: f32) -> Self {
        let mut message = self.varint(field << 3 | 5);
        message.0.extend(value.to_le_bytes());
        message
    }

    /// A string, bytes or a nested message.
    pub fn with(self, field: u64, contents: impl AsRef<[u8]>) -> Self {
        let mut message = self
            .varint(field << 3 | 2)
            .varint(contents.as_ref().len() as u64);
        message.0.extend(contents.as_ref());
        message
    }

    pub fn all(self, field: u64, items: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        items
            .into_iter()
            .fold(self, |message, item| message.with(field, item))
    }
}

pub fn message() -> Message {
    Message::default()
}

pub const F32: i64 = 1;

pub fn model(ir_version: i64, opset: i64, graph: Message) -> Message {
    message()
        .int(1, ir_version)
        .with(7, graph)
        .with(8, message().int(2, opset))
}

/// Its inputs and outputs are `f32[2]`. Initializers go in field 5.
pub fn graph(inputs: &[&str], nodes: &[Message], outputs: &[&str]) -> Message {
    let pair = |name: &&str| value(name, &[message().int(1, 2)]);
    let named = message().all(1, nodes).with(2, "g");
    named
        .all(11, inputs.iter().map(pair))
        .all(12, outputs.iter().map(pair))
}

/// An `f32` tensor's name and type.
pub fn value(name: &str, dims: &[Message]) -> Message {
    let tensor = message().int(1, F32).with(2, message().all(1, dims));
    message().with(1, name).with(2, message().with(1, tensor))
}

/// Attributes go in field 5.
pub fn node(op: &str, inputs: &[&str], outputs: &[&str]) -> Message {
    message().all(1, inputs).all(2, outputs).with(4, op)
}

pub fn attribute(name: &str, kind: i64) -> Message {
    message().with(1, name).int(20, kind)
}

/// A tensor with no contents yet.
pub fn tensor(name: &str, dtype: i64, dims: &[i64]) -> Message {
    message().ints(1, dims).int(2, dtype).with(8, name)
}

pub fn external(tensor: Message, entries: &[(&str, &str)]) -> Message {
    let entry = |(key, value): &(&str, &str)| message().with(1, key).with(2, value);
    tensor.all(13, entries.iter().map(entry)).int(14, 1)
}

pub fn floats(values: impl IntoIterator<Item = f32>) -> Vec<u8> {
    values.into_iter().flat_map(f32::to_le_bytes).collect()
}

pub fn holds(bytes: &[u8], part: impl AsRef<[u8]>) -> bool {
    bytes
        .windows(part.as_ref().len())
        .any(|window| window == part.as_ref())
}
