//! Element types.

use std::fmt;

macro_rules! dtypes {
    ($($variant:ident = $code:literal, $name:literal, $bits:literal, $class:ident;)*) => {
        /// The type of a tensor's elements. Each is named as graph text spells it.
        ///
        /// ```
        /// assert_eq!(tensor_rewrite::DType::BF16.name(), "bf16");
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`")] $variant = $code,)*
        }

        impl DType {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in graph text and rule files.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The width of one stored element; 0 for strings.
            pub fn bits(self) -> usize {
                match self { $(Self::$variant => $bits,)* }
            }

            fn class(self) -> Class {
                match self { $(Self::$variant => Class::$class,)* }
            }
        }
    };
}

#[derive(PartialEq)]
enum Class {
    Float,
    Signed,
    Unsigned,
    Other,
}

dtypes! {
    F32 = 1, "f32", 32, Float;
    U8 = 2, "u8", 8, Unsigned;
    I8 = 3, "i8", 8, Signed;
    U16 = 4, "u16", 16, Unsigned;
    I16 = 5, "i16", 16, Signed;
    I32 = 6, "i32", 32, Signed;
    I64 = 7, "i64", 64, Signed;
    String = 8, "string", 0, Other;
    Bool = 9, "bool", 8, Other;
    F16 = 10, "f16", 16, Float;
    F64 = 11, "f64", 64, Float;
    U32 = 12, "u32", 32, Unsigned;
    U64 = 13, "u64", 64, Unsigned;
    C64 = 14, "c64", 64, Other;
    C128 = 15, "c128", 128, Other;
    BF16 = 16, "bf16", 16, Float;
    F8E4M3FN = 17, "f8e4m3fn", 8, Float;
    F8E4M3FNUZ = 18, "f8e4m3fnuz", 8, Float;
    F8E5M2 = 19, "f8e5m2", 8, Float;
    F8E5M2FNUZ = 20, "f8e5m2fnuz", 8, Float;
    U4 = 21, "u4", 4, Unsigned;
    I4 = 22, "i4", 4, Signed;
    F4E2M1 = 23, "f4e2m1", 4, Float;
    F8E8M0 = 24, "f8e8m0", 8, Float;
    U2 = 25, "u2", 2, Unsigned;
    I2 = 26, "i2", 2, Signed;
    F6E2M3 = 27, "f6e2m3", 6, Float;
    F6E3M2 = 28, "f6e3m2", 6, Float;
}

impl DType {
    /// The number that ONNX gives the type.
    pub fn code(self) -> i64 {
        self as i64
    }

    /// The type that ONNX gives this number.
    ///
    /// ```
    /// use tensor_rewrite::DType;
    ///
    /// assert_eq!((DType::from_code(10), DType::from_code(0)), (Some(DType::F16), None));
    /// ```
    pub fn from_code(code: i64) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.code() == code)
    }

    /// The type that has this [name](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    pub(crate) fn is_float(self) -> bool {
        self.class() == Class::Float
    }

    pub(crate) fn is_integer(self) -> bool {
        matches!(self.class(), Class::Signed | Class::Unsigned)
    }

    /// The least and greatest value of an integer type.
    pub(crate) fn integer_range(self) -> Option<(i128, i128)> {
        match self.class() {
            Class::Signed => Some((-(1 << (self.bits() - 1)), (1 << (self.bits() - 1)) - 1)),
            Class::Unsigned => Some((0, (1 << self.bits()) - 1)),
            Class::Float | Class::Other => None,
        }
    }

    /// The bytes that `count` packed elements take, unless that overflows.
    pub(crate) fn bytes_for(self, count: usize) -> Option<usize> {
        Some(count.checked_mul(self.bits())?.div_ceil(8))
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
