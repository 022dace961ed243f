//! The memory behind the structs that C reads.

use std::any::Any;
use std::ptr;

use crate::error::quietly;
use crate::string::trw_string;

/// Keeps things at fixed addresses until it is dropped.
#[derive(Default)]
pub struct Storage(Vec<Box<dyn Any>>);

impl Storage {
    /// Keeps alive something that a struct points into.
    pub fn keep(&mut self, owner: impl Any) {
        self.0.push(Box::new(owner));
    }

    /// The first thing of this type that was kept.
    pub fn find<T: Any>(&self) -> Option<&T> {
        self.0.iter().find_map(|kept| kept.downcast_ref())
    }

    /// An empty list is null.
    pub fn list<T: Any>(&mut self, items: Vec<T>) -> *const T {
        if items.is_empty() {
            return ptr::null();
        }
        let start = items.as_ptr();
        self.keep(items);
        start
    }

    pub fn one<T: Any>(&mut self, item: T) -> *const T {
        self.list(vec![item])
    }

    /// A list of pointers, for structs that may grow.
    pub fn pointers<T: Any>(&mut self, items: Vec<T>) -> *const *const T {
        let pointers = items.iter().map(ptr::from_ref).collect();
        self.keep(items);
        self.list(pointers)
    }

    /// A copy, with a NUL after it.
    pub fn string(&mut self, text: impl AsRef<[u8]>) -> trw_string {
        match text.as_ref() {
            [] => trw_string::EMPTY,
            text => trw_string::new(self.list([text, b"\0"].concat()).cast(), text.len()),
        }
    }
}

/// A struct that C owns, followed by what it points to, which C does not see.
#[repr(C)]
struct Owned<T> {
    visible: T,
    storage: Storage,
}

/// Makes a struct, and hands it to C along with its storage.
pub fn give<T>(make: impl FnOnce(&mut Storage) -> T) -> *mut T {
    let mut storage = Storage::default();
    let visible = make(&mut storage);
    Box::into_raw(Box::new(Owned { visible, storage })).cast()
}

/// The storage behind a struct, or `None` for null.
///
/// # Safety
///
/// `given` must be null, or come from [`give`] and last for `'a`.
pub unsafe fn storage_of<'a, T: 'a>(given: *const T) -> Option<&'a Storage> {
    // SAFETY: `give` made the whole, and its first field has its address.
    unsafe { given.cast::<Owned<T>>().as_ref() }.map(|owned| &owned.storage)
}

/// Frees a struct and its storage.
///
/// # Safety
///
/// `given` must be null, or come from [`give`] and never be used again.
pub unsafe fn take_back<T>(given: *mut T) {
    if !given.is_null() {
        // SAFETY: `give` made the box, and its first field has its address.
        free(unsafe { Box::from_raw(given.cast::<Owned<T>>()) });
    }
}

/// Hands C an object whose fields it does not see. It comes back as a `Box`.
pub fn handle<T>(object: T) -> *mut T {
    Box::into_raw(Box::new(object))
}

/// Drops something, and lets no panic out.
pub fn free<T>(object: T) {
    quietly(|| drop(object));
}
