//! Tensors, which share their bytes with whatever holds them: a vector or a mapped file.

use std::borrow::Cow;
use std::fmt;
use std::fs::File;
use std::hash::{BuildHasher, Hash, Hasher};
use std::io::{Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex, OnceLock};

use bytes::Bytes;
use half::{bf16, f16};
use num_traits::AsPrimitive;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::{DType, MappedFile};
use crate::error::{Error, ErrorKind, OrKind, Result, ensure};

mod sealed {
    /// Keeps [`Element`](super::Element) to the types listed here, and its needs out of the interface.
    #[allow(unnameable_types)]
    pub trait Sealed: bytemuck::Pod {}
}

/// A Rust type that holds one element of a tensor: a float, or an integer of up to 64 bits.
///
/// ```
/// use tensor_rewrite::{DType, Element};
///
/// assert_eq!(i64::DTYPE, DType::I64);
/// ```
pub trait Element: sealed::Sealed + Copy + Send + Sync + PartialOrd + fmt::Debug {
    /// The element type that it stands for.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($(#[$mark:meta])* $rust:ty => $dtype:ident),*) => {
        $(
            impl sealed::Sealed for $rust {}
            $(#[$mark])*
            impl Element for $rust { const DTYPE: DType = DType::$dtype; }
        )*
    };
}
elements!(f32 => F32, f64 => F64, u8 => U8, u16 => U16, u32 => U32, u64 => U64);
elements!(i8 => I8, i16 => I16, i32 => I32, i64 => I64);
elements!(#[doc(hidden)] f16 => F16, #[doc(hidden)] bf16 => BF16);

/// How much of a mapped tensor is resident while it is compared or written.
const PIECE_BYTES: usize = 4 << 20;
/// A smaller tensor's pages are not worth a system call.
const SMALLEST_RELEASED: usize = 1024;

/// An immutable array of elements in row-major order. Cloning it copies nothing.
///
/// Two tensors are equal when their types, shapes and bits are, so `0.0` differs from `-0.0`.
///
/// ```
/// use tensor_rewrite::{DType, Tensor};
///
/// let matrix = Tensor::new(&[2, 2], vec![1f32, 2.0, 3.0, 4.0])?;
/// assert_eq!((matrix.dtype(), matrix.values::<f32>()?[3]), (DType::F32, 4.0));
/// let halves = Tensor::from_le_bytes(DType::F16, &[1], [0x00, 0x3c])?;
/// assert!(halves.values::<f32>().is_err());
/// # Ok::<(), tensor_rewrite::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor(Arc<Contents>);

struct Contents {
    dtype: DType,
    shape: SmallVec<[usize; 4]>,
    data: Data,
    hash: OnceLock<u64>,
}

#[derive(Clone)]
enum Data {
    /// Little-endian and packed, as in ONNX's `raw_data`; not necessarily aligned.
    Bytes(Bytes, Option<Arc<MappedFile>>),
    Strings(Arc<[Bytes]>),
}

struct Owned<T>(Vec<T>);

impl<T: Element> AsRef<[u8]> for Owned<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl Tensor {
    /// A tensor of these elements, which must fill the shape.
    pub fn new<T: Element>(shape: &[usize], values: Vec<T>) -> Result<Self> {
        Self::from_le_bytes(T::DTYPE, shape, Owned(values))
    }

    /// A tensor of any type but strings, whose elements stay in `bytes`. They are little-endian and
    /// packed, as in ONNX's `raw_data`.
    pub fn from_le_bytes(
        dtype: DType,
        shape: &[usize],
        bytes: impl AsRef<[u8]> + Send + 'static,
    ) -> Result<Self> {
        Self::from_bytes(dtype, shape, Bytes::from_owner(bytes)).or_kind(ErrorKind::Argument)
    }

    /// A tensor of these strings, which must fill the shape.
    pub fn from_texts(
        shape: &[usize],
        texts: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<Self> {
        let copies = texts
            .into_iter()
            .map(|text| Bytes::copy_from_slice(text.as_ref()));
        Self::from_strings(shape, copies.collect()).or_kind(ErrorKind::Argument)
    }

    pub(crate) fn scalar<T: Element>(value: T) -> Self {
        Self::assemble(
            T::DTYPE,
            &[],
            Data::Bytes(Bytes::from_owner(Owned(vec![value])), None),
        )
    }

    pub(crate) fn vector<T: Element>(values: Vec<T>) -> Self {
        let shape = [values.len()];
        Self::assemble(
            T::DTYPE,
            &shape,
            Data::Bytes(Bytes::from_owner(Owned(values)), None),
        )
    }

    /// A scalar that holds one string.
    pub(crate) fn string(text: impl AsRef<[u8]>) -> Self {
        let strings = [Bytes::copy_from_slice(text.as_ref())];
        Self::assemble(DType::String, &[], Data::Strings(strings.into()))
    }

    pub(crate) fn from_bools(
        shape: &[usize],
        values: impl IntoIterator<Item = bool>,
    ) -> Result<Self> {
        Self::from_bytes(
            DType::Bool,
            shape,
            values.into_iter().map(u8::from).collect(),
        )
    }

    pub(crate) fn from_bytes(dtype: DType, shape: &[usize], bytes: Bytes) -> Result<Self> {
        let needed = element_count(shape).and_then(|count| dtype.bytes_for(count));
        ensure!(
            dtype != DType::String && needed == Some(bytes.len()),
            "{} bytes do not make a tensor of type {dtype}{shape:?}",
            bytes.len()
        );
        Ok(Self::assemble(dtype, shape, Data::Bytes(bytes, None)))
    }

    pub(crate) fn from_strings(shape: &[usize], strings: Vec<Bytes>) -> Result<Self> {
        let count = strings.len();
        ensure!(
            element_count(shape) == Some(count),
            "{count} strings do not fill the shape {shape:?}"
        );
        Ok(Self::assemble(
            DType::String,
            shape,
            Data::Strings(strings.into()),
        ))
    }

    /// Notes that the bytes lie in `file`, if they do, so that writing can go from file to file.
    pub(crate) fn mapped_from(self, file: &Arc<MappedFile>) -> Self {
        match &self.0.data {
            Data::Bytes(bytes, _) if file.bytes.as_ptr_range().contains(&bytes.as_ptr()) => {
                Self::assemble(
                    self.dtype(),
                    self.shape(),
                    Data::Bytes(bytes.clone(), Some(file.clone())),
                )
            }
            _ => self,
        }
    }

    fn assemble(dtype: DType, shape: &[usize], data: Data) -> Self {
        Self(Arc::new(Contents {
            dtype,
            shape: shape.into(),
            data,
            hash: OnceLock::new(),
        }))
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    pub(crate) fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    pub(crate) fn size(&self) -> usize {
        element_count(self.shape()).unwrap_or(0)
    }

    /// The elements, little-endian and packed. A tensor of strings has none.
    pub fn bytes(&self) -> &[u8] {
        match &self.0.data {
            Data::Bytes(bytes, _) => bytes,
            Data::Strings(_) => &[],
        }
    }

    /// The elements of a tensor of strings; none for any other type.
    pub fn texts(&self) -> impl Iterator<Item = &[u8]> {
        self.strings().iter().map(|text| &**text)
    }

    pub(crate) fn strings(&self) -> &[Bytes] {
        match &self.0.data {
            Data::Strings(strings) => strings,
            Data::Bytes(..) => &[],
        }
    }

    fn mapping(&self) -> Option<&MappedFile> {
        match &self.0.data {
            Data::Bytes(_, mapped) => mapped.as_deref(),
            Data::Strings(_) => None,
        }
    }

    pub(crate) fn is_mapped(&self) -> bool {
        self.mapping().is_some()
    }

    /// The open file that holds the bytes, and their offset in it.
    pub(crate) fn origin(&self) -> Option<(&Mutex<File>, u64)> {
        let mapped = self.mapping()?;
        Some((mapped.file.as_ref()?, mapped.offset_of(self.bytes()) as u64))
    }

    /// Lets go of the pages that reading a mapped tensor has made resident.
    pub(crate) fn release(&self) {
        self.release_part(self.bytes());
    }

    fn release_part(&self, part: &[u8]) {
        let is_large = self.bytes().len() >= SMALLEST_RELEASED;
        if let Some(mapped) = self.mapping().filter(|_| is_large) {
            mapped.release(part);
        }
    }

    /// Shows the bytes in pieces, each with its offset, while `visit` gives `true`. Says whether it
    /// always did. Of a mapped tensor, only the piece at hand is resident.
    pub(crate) fn all_pieces(&self, mut visit: impl FnMut(usize, &[u8]) -> bool) -> bool {
        let mut pieces = self.bytes().chunks(PIECE_BYTES).enumerate();
        pieces.all(|(index, piece)| {
            let goes_on = visit(index * PIECE_BYTES, piece);
            self.release_part(piece);
            goes_on
        })
    }

    /// The first bytes, up to `most`. Those of a mapped tensor are read from its file, because
    /// touching one page can make megabytes around it resident.
    pub(crate) fn first_bytes(&self, most: usize) -> Cow<'_, [u8]> {
        let start = &self.bytes()[..self.bytes().len().min(most)];
        if !self.is_mapped() {
            return start.into();
        }
        let from_file = || {
            let (file, offset) = self.origin()?;
            let (mut file, mut copy) = (file.lock().ok()?, vec![0; start.len()]);
            file.seek(SeekFrom::Start(offset)).ok()?;
            file.read_exact(&mut copy).ok().map(|()| copy)
        };
        let from_memory = || {
            let copy = start.to_vec();
            self.release_part(start);
            copy
        };
        from_file().unwrap_or_else(from_memory).into()
    }

    /// The elements, which must have the type `T`. Booleans read as `u8`.
    pub fn values<T: Element>(&self) -> Result<Cow<'_, [T]>> {
        let stored = if self.dtype() == DType::Bool {
            DType::U8
        } else {
            self.dtype()
        };
        if stored != T::DTYPE {
            let message = format!("expected a tensor of {}, found {}", T::DTYPE, self.dtype());
            return Err(Error::new(message).of_kind(ErrorKind::Argument));
        }
        Ok(bytemuck::try_cast_slice(self.bytes()).map_or_else(
            |_| bytemuck::pod_collect_to_vec(self.bytes()).into(),
            Cow::Borrowed,
        ))
    }

    /// The same elements under another shape.
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        ensure!(
            element_count(shape) == Some(self.size()),
            "cannot reshape {:?} to {shape:?}",
            self.shape()
        );
        Ok(Self::assemble(self.dtype(), shape, self.0.data.clone()))
    }

    /// The elements of any numeric or boolean type that Rust can hold, converted as by `as`.
    fn converted<T: Copy + 'static>(
        &self,
        float: impl Fn(f64) -> T,
        integer: impl Fn(i128) -> T,
    ) -> Result<Vec<T>> {
        macro_rules! each {
            ($rust:ty, $convert:ident) => {
                Ok(self
                    .values::<$rust>()?
                    .iter()
                    .map(|&value| $convert(value.into()))
                    .collect())
            };
        }
        let converted = match self.dtype() {
            DType::F32 => each!(f32, float),
            DType::F64 => each!(f64, float),
            DType::F16 => each!(f16, float),
            DType::BF16 => each!(bf16, float),
            DType::U8 | DType::Bool => each!(u8, integer),
            DType::U16 => each!(u16, integer),
            DType::U32 => each!(u32, integer),
            DType::U64 => each!(u64, integer),
            DType::I8 => each!(i8, integer),
            DType::I16 => each!(i16, integer),
            DType::I32 => each!(i32, integer),
            DType::I64 => each!(i64, integer),
            other => Err(unsupported(other)),
        };
        self.release();
        converted
    }

    pub(crate) fn to_f64s(&self) -> Result<Vec<f64>> {
        self.converted(|value| value, |value| value as f64)
    }

    pub(crate) fn to_i64s(&self) -> Result<Vec<i64>> {
        self.converted(|value| value as i64, |value| value as i64)
    }

    /// A tensor of `dtype` from numbers of another type, converted as by `as`.
    pub(crate) fn from_numbers<T: Number>(
        dtype: DType,
        shape: &[usize],
        values: &[T],
    ) -> Result<Self> {
        macro_rules! each {
            ($convert:expr) => {
                Self::new(shape, values.iter().map(|&value| $convert(value)).collect())
            };
        }
        let wide = AsPrimitive::<f64>::as_;
        let whole = AsPrimitive::<i128>::as_;
        match dtype {
            DType::F32 => each!(AsPrimitive::<f32>::as_),
            DType::F64 => each!(wide),
            DType::F16 => each!(|value| f16::from_f64(wide(value))),
            DType::BF16 => each!(|value| bf16::from_f64(wide(value))),
            DType::Bool => Self::from_bools(shape, values.iter().map(|&value| wide(value) != 0.0)),
            DType::U8 => each!(|value| whole(value) as u8),
            DType::U16 => each!(|value| whole(value) as u16),
            DType::U32 => each!(|value| whole(value) as u32),
            DType::U64 => each!(|value| whole(value) as u64),
            DType::I8 => each!(|value| whole(value) as i8),
            DType::I16 => each!(|value| whole(value) as i16),
            DType::I32 => each!(|value| whole(value) as i32),
            DType::I64 => each!(|value| whole(value) as i64),
            other => Err(unsupported(other)),
        }
    }
}

/// A primitive number that converts to every element type.
pub(crate) trait Number: AsPrimitive<f32> + AsPrimitive<f64> + AsPrimitive<i128> {}
impl<T: AsPrimitive<f32> + AsPrimitive<f64> + AsPrimitive<i128>> Number for T {}

fn unsupported(dtype: DType) -> Error {
    Error::new(format!("arithmetic on {dtype} is not supported")).of_kind(ErrorKind::Unsupported)
}

fn element_count(shape: &[usize]) -> Option<usize> {
    shape
        .iter()
        .try_fold(1usize, |count, &extent| count.checked_mul(extent))
}

/// A scalar.
impl<T: Element> From<T> for Tensor {
    fn from(value: T) -> Self {
        Self::scalar(value)
    }
}

/// A scalar.
impl From<bool> for Tensor {
    fn from(value: bool) -> Self {
        let byte = Bytes::from_owner([u8::from(value)]);
        Self::assemble(DType::Bool, &[], Data::Bytes(byte, None))
    }
}

/// A tensor of one axis.
impl<T: Element> From<Vec<T>> for Tensor {
    fn from(values: Vec<T>) -> Self {
        Self::vector(values)
    }
}

impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        let is_same = |offset, piece: &[u8]| {
            let theirs = &other.bytes()[offset..][..piece.len()];
            let is_same = piece == theirs;
            other.release_part(theirs);
            is_same
        };
        if Arc::ptr_eq(&self.0, &other.0) {
            return true;
        }
        self.dtype() == other.dtype()
            && self.shape() == other.shape()
            && (std::ptr::eq(self.bytes(), other.bytes()) || self.all_pieces(is_same))
            && self.strings() == other.strings()
    }
}

impl Eq for Tensor {}

impl Hash for Tensor {
    /// Reads only the first bytes, so that a mapped weight stays on disk.
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(*self.0.hash.get_or_init(|| {
            let start = match self.bytes() {
                small if small.len() <= 256 => small.into(),
                medium if medium.len() <= 4096 => self.first_bytes(4096),
                _ => self.first_bytes(256),
            };
            FxBuildHasher.hash_one((self.dtype(), self.shape(), start, self.strings().first()))
        }));
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype(), self.shape())?;
        match (self.size() <= 64).then(|| self.to_f64s()) {
            Some(Ok(values)) => write!(f, " {values:?}"),
            Some(Err(_)) => write!(f, " {:?}", self.strings()),
            None => Ok(()),
        }
    }
}
