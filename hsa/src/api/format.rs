//! Turning recorded words into text, on export. The words may come from a damaged capture.

use super::{Function, HandleKind, Param, Returns, Scalar, Shape, Target, copy};

/// Knows the objects behind handles.
pub trait HandleNames {
    /// Appends the object's name as UTF-8, or nothing. The formatter puts it in brackets after the handle.
    fn name(&self, kind: HandleKind, handle: u64, out: &mut Vec<u8>);
}

/// Names nothing.
impl HandleNames for () {
    fn name(&self, _: HandleKind, _: u64, _: &mut Vec<u8>) {}
}

impl Function {
    /// Appends `name=value, name=value`. A pointer to one scalar reads `0x7ffc10->64`, other copies stand in
    /// for their pointer, `...` marks a cut and `?` a missing word.
    ///
    /// For the words of [`Function::record_entry`], any `result` will do.
    pub fn format_arguments(
        &self,
        words: &[u64],
        result: u64,
        handles: &impl HandleNames,
        out: &mut Vec<u8>,
    ) {
        self.locate_arguments(words, result, handles, out, |_| {});
    }

    /// As [`Self::format_arguments`], and tells `found` where in `out` each value lies.
    pub fn locate_arguments(
        &self,
        words: &[u64],
        result: u64,
        handles: &impl HandleNames,
        out: &mut Vec<u8>,
        mut found: impl FnMut(std::ops::Range<usize>),
    ) {
        let (args, copies) = words.split_at(self.params.len().min(words.len()));
        let result = Some(self.clean_result(result));
        let mut text = Text { handles, out };
        text.list(self.params.iter().enumerate(), |text, (index, param)| {
            text.label(param.name);
            let start = text.out.len();
            let Some(&word) = args.get(index) else { return text.push("?") };
            let copied = match param {
                Param { target: Some((target, when)), .. } if when.holds(result) => {
                    copy::find(copies, index)
                        .and_then(|(bytes, cut)| text.target(target, word, args, bytes, cut))
                }
                _ => None,
            };
            if copied.is_none() {
                text.scalar(param.scalar, word);
            }
            found(start..text.out.len());
        });
    }

    /// The handle or address that a call returned through its last parameter.
    pub fn output(&self, words: &[u64]) -> Option<u64> {
        let copies = words.get(self.params.len()..)?;
        let (bytes, _) = copy::find(copies, self.params.len().checked_sub(1)?)?;
        Some(u64::from_le_bytes(bytes.try_into().ok()?))
    }

    /// The signals among recorded arguments, alone or in arrays.
    pub fn signals(&self, words: &[u64]) -> Vec<u64> {
        const SIGNAL: HandleKind = HandleKind::Signal;
        let (args, copies) = words.split_at(self.params.len().min(words.len()));
        let mut signals = Vec::new();
        for (index, (param, &word)) in self.params.iter().zip(args).enumerate() {
            match (param.scalar, param.target) {
                (Scalar::Handle(SIGNAL), _) => signals.push(word),
                (_, Some((Target::Counted(_, Shape::Scalar(Scalar::Handle(SIGNAL))), _))) => {
                    let (bytes, _) = copy::find(copies, index).unwrap_or_default();
                    signals.extend(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes));
                }
                _ => {}
            }
        }
        signals.retain(|&signal| signal != 0);
        signals
    }

    /// Appends the result, or nothing if the function has none.
    pub fn format_result(&self, result: u64, out: &mut Vec<u8>) {
        if let Returns::Status(scalar) | Returns::Value(scalar) = self.returns {
            Text { handles: &(), out }.scalar(scalar, result);
        }
    }
}

struct Text<'a, H> {
    handles: &'a H,
    out: &'a mut Vec<u8>,
}

impl<H: HandleNames> Text<'_, H> {
    /// `None`, with nothing written, if the shape is unknown.
    fn target(
        &mut self,
        target: &'static Target,
        address: u64,
        args: &[u64],
        bytes: &[u8],
        cut: bool,
    ) -> Option<()> {
        let shape = match target {
            Target::One(shape) | Target::SelfSized(shape) => shape,
            Target::Attribute(attribute, shapes) => shapes(*args.get(*attribute)? as u32)?,
            Target::Counted(_, element) | Target::Bits(_, element) => &Shape::Array(element, 0),
        };
        if let Shape::Scalar(_) = shape {
            self.hex(address);
            self.push("->");
        }
        self.shape(shape, bytes);
        if cut {
            self.push("...");
        }
        Some(())
    }

    /// Shows as much of the shape as `bytes` holds.
    fn shape(&mut self, shape: &Shape, bytes: &[u8]) {
        match *shape {
            Shape::Scalar(scalar) => match bytes.get(..scalar.size()) {
                Some(bytes) => self.scalar(
                    scalar,
                    bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
                ),
                None => self.push("?"),
            },
            Shape::Text(_) => self.quoted(bytes),
            Shape::Array(element, _) => self.elements(element, bytes),
            Shape::Struct(_, fields) => {
                let present = fields.iter().filter_map(|field| {
                    Some((field, bytes.get(field.offset..field.offset + field.shape.size())?))
                });
                self.push("{");
                self.list(present, |text, (field, bytes)| {
                    text.label(field.name);
                    text.shape(&field.shape, bytes);
                });
                self.push("}");
            }
        }
    }

    fn elements(&mut self, element: &Shape, bytes: &[u8]) {
        self.push("[");
        self.list(bytes.chunks_exact(element.size()), |text, bytes| text.shape(element, bytes));
        self.push("]");
    }

    #[inline]
    fn scalar(&mut self, scalar: Scalar, raw: u64) {
        let word = scalar.mask(raw);
        match scalar {
            Scalar::Unsigned(_) | Scalar::Signed(_) => match scalar.signed(word) {
                Some(value) => self.decimal(value),
                None => self.decimal(word),
            },
            Scalar::Bool => self.push(if word == 0 { "false" } else { "true" }),
            Scalar::Float => self.push(&f32::from_bits(word as u32).to_string()),
            Scalar::Address => self.hex(word),
            Scalar::Handle(kind) => self.handle(kind, word),
            Scalar::Enum(names) => match names(word as u32) {
                Some(name) => self.push(name),
                None => self.decimal(word),
            },
            Scalar::Omitted => self.push("{...}"),
        }
    }

    fn handle(&mut self, kind: HandleKind, handle: u64) {
        self.hex(handle);
        let unnamed = self.out.len();
        self.push(" (");
        let name_start = self.out.len();
        self.handles.name(kind, handle, self.out);
        if self.out.len() == name_start { self.out.truncate(unnamed) } else { self.push(")") }
    }

    /// Escapes quotes, backslashes, control characters and whatever is not UTF-8.
    fn quoted(&mut self, bytes: &[u8]) {
        self.push("\"");
        for chunk in bytes.utf8_chunks() {
            for byte in chunk.valid().bytes() {
                if byte.is_ascii_control() || matches!(byte, b'"' | b'\\') {
                    self.out.extend(byte.escape_ascii());
                } else {
                    self.out.push(byte);
                }
            }
            self.out.extend(chunk.invalid().escape_ascii());
        }
        self.push("\"");
    }

    /// By hand, since `write!` alone would take most of a row's time.
    fn hex(&mut self, word: u64) {
        const ONES: u64 = u64::MAX / 255;
        let eight_digits = |half: u64| {
            let pairs = (half | half << 16) & 0x0000_ffff_0000_ffff;
            let pairs = (pairs | pairs << 8) & 0x00ff_00ff_00ff_00ff;
            let values = (pairs | pairs << 4) & (15 * ONES);
            let is_letter = (values + 6 * ONES) >> 4 & ONES;
            (values + u64::from(b'0') * ONES + u64::from(b'a' - b'9' - 1) * is_letter).to_be_bytes()
        };
        let zeros = (word | 1).leading_zeros() / 4;
        let word = word << (4 * zeros);
        self.push("0x");
        self.out
            .extend_from_slice([word >> 32, word & 0xffff_ffff].map(eight_digits).as_flattened());
        self.out.truncate(self.out.len() - zeros as usize);
    }

    #[inline]
    fn decimal(&mut self, value: impl itoa::Integer) {
        // Too few bytes to be worth a call of `memcpy`.
        for byte in itoa::Buffer::new().format(value).bytes() {
            self.out.push(byte);
        }
    }

    fn list<T>(&mut self, items: impl Iterator<Item = T>, mut show: impl FnMut(&mut Self, T)) {
        for (index, item) in items.enumerate() {
            if index > 0 {
                self.push(", ");
            }
            show(self, item);
        }
    }

    #[inline(always)]
    fn label(&mut self, name: &str) {
        self.push(name);
        self.push("=");
    }

    #[inline(always)]
    fn push(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }
}
