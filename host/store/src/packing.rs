//! Compresses what is kept for good. The dictionary holds the field names of records and audit entries,
//! which are most of a small one. It is part of the stored format, so it never changes.

use std::cell::RefCell;

use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::get_frame_content_size;

use crate::{Result, corrupt, unavailable};

const DICTIONARY: &[u8] = include_bytes!("../../../schema/dictionary.txt");
const LEVEL: i32 = 1;
/// A damaged frame can claim any size.
const LARGEST: u64 = 1 << 30;

thread_local! {
    static COMPRESSOR: RefCell<Option<Compressor<'static>>> = const { RefCell::new(None) };
    static DECOMPRESSOR: RefCell<Option<Decompressor<'static>>> = const { RefCell::new(None) };
}

pub(crate) fn pack(text: &str) -> Result<Vec<u8>> {
    let packed = COMPRESSOR.with_borrow_mut(|kept| match kept {
        Some(compressor) => compressor.compress(text.as_bytes()),
        None => kept.insert(Compressor::with_dictionary(LEVEL, DICTIONARY)?).compress(text.as_bytes()),
    });
    packed.map_err(unavailable)
}

pub(crate) fn unpack(frame: &[u8]) -> Result<String> {
    let size = unpacked_size(frame)?;
    let bytes = DECOMPRESSOR.with_borrow_mut(|kept| match kept {
        Some(decompressor) => decompressor.decompress(frame, size),
        None => kept.insert(Decompressor::with_dictionary(DICTIONARY)?).decompress(frame, size),
    });
    String::from_utf8(bytes.map_err(corrupt)?).map_err(corrupt)
}

pub(crate) fn unpacked_size(frame: &[u8]) -> Result<usize> {
    let size = get_frame_content_size(frame).ok().flatten().filter(|size| *size <= LARGEST);
    size.map(|size| size as usize).ok_or_else(|| corrupt("a compressed value is damaged"))
}
