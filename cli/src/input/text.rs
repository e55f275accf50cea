//! Text encodings.

/// Decodes UTF-8 or UTF-16, with or without a byte order mark. Every line ends in `\n`.
pub(crate) fn decode_text(bytes: &[u8]) -> Result<String, String> {
    // Without a mark, UTF-16 shows in the zero byte of its first character (YAML 1.2, section 5.2).
    let text = match bytes {
        [0xff, 0xfe, ..] | [_, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, _, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => utf8(bytes)?,
    };
    if text.contains('\0') {
        return Err("it is not text in UTF-8 or UTF-16".to_owned());
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn utf8(bytes: &[u8]) -> Result<String, String> {
    str::from_utf8(bytes).map(str::to_owned).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
        format!("line {line} is not valid UTF-8: save the file as UTF-8")
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
    text.ok()
        .filter(|_| odd_byte.is_empty())
        .ok_or_else(|| "it is not valid UTF-16: save the file as UTF-8".to_owned())
}
