#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Any other first byte would make it graph text.
    if bytes.starts_with(&[0x08]) {
        readers::model(bytes);
    }
});
