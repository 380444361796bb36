//! Describes HIP's calls from the header of its tracer callback, which hands over each call's
//! arguments as one struct of a union.

use anyhow::{Context, Result};
use clang::{Entity, Type, TypeKind};

use crate::{
    header::{name, value},
    rules::{Rules, first_match, matches},
    types::Types,
};

pub const RULES: Rules = Rules {
    header: "hip/amd_detail/hip_prof_str.h",
    compiler_flags: &["-D__HIP_PLATFORM_AMD__", "-std=c++17"],
    tables: &[],
    status: "hipError_t",
    blocking: &[
        "hip(Ctx|Device|Event|Stream)Synchronize|hipDeviceReset|hipStreamDestroy",
        "hip(Free|FreeHost|FreeArray|HostFree|HostUnregister|ModuleUnload)",
        "hip(Drv)?Mem(cpy|set)(.*[^c]|)",
    ],
    handles: &[],
    enum_extensions: &[],
    placeholders: "",
    attribute_types: &[],
    pointers: &[],
};

/// These write an object to their first parameter. No result tells whether any other pointer was valid.
const WRITES_FIRST: &str = "hip(Ext|Host|Mem)?(Malloc|Alloc).*|hip(Ext)?(Stream|Event|Graph)Create.*\
    |hipGraphInstantiate.*|hipModule(Load|GetFunction).*|hipGetDevice(Count)?|hipEventElapsedTime";
/// These follow a struct whose size differs between HIP 6 and 7.
const UNSTABLE: &str = r"hipDrvGraph(AddMemsetNode|ExecMemsetNodeSetParams)\.ctx";
const STREAMS: [&str; 4] = ["stream", "hStream", "config.stream", "config.hStream"];
/// The first match wins. `*` stands for the arguments whose product is the number of bytes.
const ROLES: &[(&str, &str)] = &[
    ("hipMemcpyBatchAsync", "Copies { sizes: sizes, count: count }"),
    ("hip(Drv)?Memcpy.*", "Copy(*)"),
    ("hipMemset(D2)?D16.*", "Fill(*, 2)"),
    ("hipMemset(D2)?D32.*", "Fill(*, 4)"),
    ("hipMemset.*", "Fill(*, 1)"),
    ("hipGraphLaunch", "LaunchGraph(graphExec)"),
    ("hipGraphExecDestroy", "DestroyGraph(graphExec)"),
    ("hip(Ext)?StreamCreate.*", "CreateStream"),
    ("hipStreamDestroy", "DestroyStream"),
];
const EXTENTS: &[&str] = &[
    "sizeBytes",
    "ByteCount",
    "count",
    "width height",
    "extent.width extent.height extent.depth",
    "p.extent.width p.extent.height p.extent.depth",
    "pCopy.WidthInBytes pCopy.Height pCopy.Depth",
    "pCopy.WidthInBytes pCopy.Height",
];

/// The text of the file of calls. `source` is the header's, for what only its macros say.
pub fn calls(types: &mut Types, source: &str) -> Result<String> {
    let data = types.header.get("hip_api_data_t")?.get_type().context("no type")?;
    let (union_at, union) = member(data, "args").context("no union of arguments")?;
    let mut operations = Vec::new();
    for &enumerator in &types.header.enumerators {
        let id = name(enumerator);
        let function = id.strip_prefix("HIP_API_ID_").filter(|rest| rest.contains("hip"));
        operations.extend(function.map(|function| (value(enumerator), function.to_owned())));
    }
    operations.retain(|&(operation, _)| operation != 0);
    operations.sort();

    let mut rows = String::new();
    for (operation, function) in &operations {
        let arguments = member(union, function).map(|(_, arguments)| arguments);
        let call = Call { function, arguments, source };
        rows += &call.row(*operation, types).with_context(|| function.clone())?;
    }
    let last = value(types.header.get("HIP_API_ID_LAST")?);
    Ok(format!(
        "use super::hip_enums as enums;\nuse super::*;\nuse crate::api::hip::{{Call, Role::*, at, call, via}};\n\n\
         pub const LAST_OPERATION: u32 = {last};\n\
         pub const DATA_BYTES: usize = {};\n\
         pub const ARGUMENTS_AT: usize = {union_at};\n\n\
         pub static CALLS: [Call; {}] = [\n{rows}];\n",
        data.get_sizeof()?,
        operations.len(),
    ))
}

struct Call<'a, 'u> {
    function: &'a str,
    /// `None` for a function without parameters.
    arguments: Option<Type<'u>>,
    source: &'a str,
}

impl<'u> Call<'_, 'u> {
    fn row(&self, operation: u32, types: &mut Types<'_, 'u>) -> Result<String> {
        let function = self.function;
        let (mut params, mut offsets) = (Vec::new(), Vec::new());
        for field in self.arguments.map(fields).unwrap_or_default() {
            for (param, offset, size) in self.params(field, types)? {
                params.push(param);
                offsets.push((offset, size.min(8)));
            }
        }
        let size = self.arguments.map_or(Ok(0), |arguments| arguments.get_sizeof())?;
        let blocking = RULES.blocking.iter().any(|pattern| matches(pattern, function));
        let is_pointed_to = function.contains("StreamCreate");
        let stream = if is_pointed_to {
            Some("via(0, 0, 8)".into())
        } else {
            let mut found = STREAMS.iter().filter_map(|path| self.place(path));
            found.next().filter(|_| !function.starts_with("__"))
        };
        let stream = stream.map_or("None".into(), |place| format!("Some({place})"));
        let (role, params) = (self.role()?, params.join(", "));
        Ok(format!(
            "    call({operation}, {function:?}, {blocking}, &[{params}]).lying({size}, &{offsets:?}, {stream}, {role}),\n"
        ))
    }

    /// Expressions of `api::Param` with offset and size. A small struct gives one for each member.
    fn params(
        &self,
        field: Entity<'u>,
        types: &mut Types<'_, 'u>,
    ) -> Result<Vec<(String, usize, usize)>> {
        let (label, offset) = (name(field), field.get_offset_of_field()? / 8);
        let qualified = format!("{}.{label}", self.function);
        let assignment = self.source.split_once(&format!("cb_data.args.{qualified} ="));
        let Some((_, assigned)) = assignment.filter(|_| !matches(UNSTABLE, &qualified)) else {
            return Ok(Vec::new());
        };
        if assigned.lines().next().is_some_and(|line| line.contains("strdup")) {
            return Ok(vec![(format!("pointer({label:?}, One(STRING), Always)"), offset, 8)]);
        }
        let declared = field.get_type().context("a field without a type")?;
        let pointee = declared.get_pointee_type();
        let pointee = pointee.filter(|_| offset == 0 && matches(WRITES_FIRST, self.function));
        if let Some(scalar) = pointee.and_then(|pointee| scalar(pointee, types)) {
            return Ok(vec![(format!("pointer({label:?}, One(Scalar({scalar})), Success)"), 0, 8)]);
        }
        if let Some(scalar) = scalar(declared, types) {
            return Ok(vec![(
                format!("value({label:?}, {scalar})"),
                offset,
                declared.get_sizeof()?,
            )]);
        }
        let members = fields(declared).into_iter().map(|member| {
            let scalar = scalar(member.get_type()?, types)?;
            let param = format!("value(\"{label}.{}\", {scalar})", name(member));
            Some((
                param,
                offset + member.get_offset_of_field().ok()? / 8,
                member.get_type()?.get_sizeof().ok()?,
            ))
        });
        let members =
            members.collect::<Option<Vec<_>>>().filter(|all| (1..=4).contains(&all.len()));
        Ok(members.unwrap_or_else(|| vec![(format!("value({label:?}, Omitted)"), offset, 1)]))
    }

    /// An expression of `api::hip::Role`.
    fn role(&self) -> Result<String> {
        let mut role = first_match(ROLES, self.function).unwrap_or("Other").to_owned();
        for argument in ["graphExec", ": sizes", ": count"] {
            if let Some(start) = role.find(argument) {
                let (path, end) = (argument.trim_start_matches(": "), start + argument.len());
                role.replace_range(end - path.len()..end, &self.place(path).context(argument)?);
            }
        }
        let places = |paths: &&str| paths.split(' ').map(|path| self.place(path)).collect();
        let factors: Vec<_> = EXTENTS.iter().find_map(places).unwrap_or_default();
        Ok(role.replace('*', &format!("&[{}]", factors.join(", "))))
    }

    /// An expression of `api::hip::Place` for `argument.member`, which may lead through one pointer.
    fn place(&self, path: &str) -> Option<String> {
        let (mut within, mut offset, mut pointer) = (self.arguments?, 0, None);
        for step in path.split('.') {
            if let Some(pointee) = within.get_canonical_type().get_pointee_type() {
                (within, pointer, offset) = (pointee, Some(offset), 0);
            }
            let (at, inner) = member(within, step)?;
            (within, offset) = (inner, offset + at);
        }
        let size = within.get_sizeof().ok()?;
        Some(match pointer {
            Some(pointer) => format!("via({pointer}, {offset}, {size})"),
            None => format!("at({offset}, {size})"),
        })
    }
}

fn scalar<'u>(declared: Type<'u>, types: &mut Types<'_, 'u>) -> Option<String> {
    match declared.get_canonical_type().get_kind() {
        TypeKind::Float => Some("Float".into()),
        TypeKind::Record => None,
        _ => types.scalar(declared),
    }
}

fn fields(of: Type) -> Vec<Entity> {
    of.get_canonical_type().get_fields().unwrap_or_default()
}

/// Its offset and type.
fn member<'u>(of: Type<'u>, wanted: &str) -> Option<(usize, Type<'u>)> {
    let field = fields(of).into_iter().find(|&field| name(field) == wanted)?;
    Some((field.get_offset_of_field().ok()? / 8, field.get_type()?))
}
