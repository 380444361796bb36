//! The small files that describe agents, queues and code objects.

use super::table::inert;
use crate::file::Draft;
use crate::source::Source;
use crate::spelling;
use hsatrace_capture::catalog::{Agent, AgentKind, CodeObject, Lifetime, Queue};
use std::io;
use std::path::PathBuf;

/// rocprofv3's numeric agent columns, in its order.
const AGENT_PROPERTIES: &str = "Cpu_Cores_Count,Simd_Count,Cpu_Core_Id_Base,Simd_Id_Base,\
    Max_Waves_Per_Simd,Lds_Size_In_Kb,Gds_Size_In_Kb,Num_Gws,Wave_Front_Size,Num_Xcc,Cu_Count,\
    Array_Count,Num_Shader_Banks,Simd_Arrays_Per_Engine,Cu_Per_Simd_Array,Simd_Per_Cu,\
    Max_Slots_Scratch_Cu,Gfx_Target_Version,Vendor_Id,Device_Id,Location_Id,Domain,\
    Drm_Render_Minor,Num_Sdma_Engines,Num_Sdma_Xgmi_Engines,Num_Sdma_Queues_Per_Engine,\
    Num_Cp_Queues,Max_Engine_Clk_Ccompute,Max_Engine_Clk_Fcompute,Sdma_Fw_Version,Fw_Version,\
    Capability,Cu_Per_Engine,Max_Waves_Per_Cu,Family_Id,Workgroup_Max_Size,Grid_Max_Size,\
    Local_Mem_Size,Hive_Id,Gpu_Id,Workgroup_Max_Dim_X,Workgroup_Max_Dim_Y,Workgroup_Max_Dim_Z,\
    Grid_Max_Dim_X,Grid_Max_Dim_Y,Grid_Max_Dim_Z";
const QUEUE_HEADER: &str =
    "Queue_Id,Agent_Id,Runtime_Queue_Id,Address,Slots,Create_Timestamp,Destroy_Timestamp";
const CODE_OBJECT_HEADER: &str =
    "Code_Object_Id,Agent_Id,Uri,Load_Base,Load_Size,Load_Timestamp,Unload_Timestamp";

pub fn write(source: &Source) -> io::Result<[Option<PathBuf>; 3]> {
    let Source { catalog, prefix, .. } = source;
    let agent_header = format!(
        "Node_Id,Logical_Node_Id,Agent_Type,{AGENT_PROPERTIES},\
         Name,Vendor_Name,Product_Name,Model_Name,Gpu_Index,Pci_Address"
    );
    let code_objects = catalog.code_objects.values().map(|it| code_object(source, it));
    Ok([
        table(prefix.draft("_agent_info.csv"), &agent_header, catalog.agents.values().map(agent))?,
        table(
            prefix.draft("_queue_info.csv"),
            QUEUE_HEADER,
            catalog.queues.values().map(|it| queue(source, it)),
        )?,
        table(prefix.draft("_code_object_info.csv"), CODE_OBJECT_HEADER, code_objects)?,
    ])
}

fn table(
    mut draft: Draft,
    header: &str,
    rows: impl ExactSizeIterator<Item = Vec<String>>,
) -> io::Result<Option<PathBuf>> {
    if rows.len() > 0 {
        let mut text = Vec::new();
        let mut writer = csv::WriterBuilder::new()
            .quote_style(csv::QuoteStyle::NonNumeric)
            .from_writer(&mut text);
        writer.write_record(header.split(','))?;
        for row in rows {
            writer.write_record(row.iter().map(|field| inert(field).into_owned()))?;
        }
        drop(writer);
        draft.drain(&mut text)?;
    }
    draft.publish()
}

fn agent(agent: &Agent) -> Vec<String> {
    let kind = spelling::agent_type(agent.kind);
    let mut row = vec![agent.node.to_string(), agent.id.0.to_string(), kind.to_owned()];
    row.extend(agent_properties(agent).map(|(_, value)| value.to_string()));
    row.extend([&agent.name, &agent.vendor, &agent.product, &agent.model].map(String::clone));
    row.push(optional((agent.kind == AgentKind::Gpu).then_some(agent.index)));
    row.push(optional(agent.pci_address.as_ref()));
    row
}

/// By their names in lower case.
pub fn agent_properties(agent: &Agent) -> impl Iterator<Item = (String, u64)> {
    AGENT_PROPERTIES.split(',').map(|column| {
        let name = column.to_ascii_lowercase();
        let value = property(agent, &name);
        (name, value)
    })
}

/// The driver's value, or what rocprofv3 derives where the driver has none.
fn property(agent: &Agent, name: &str) -> u64 {
    let get = |name| property(agent, name);
    let ratio = |total, parts| get(total).checked_div(get(parts)).unwrap_or(0);
    agent.properties.get(name).copied().unwrap_or_else(|| match name {
        "cu_count" if agent.kind == AgentKind::Cpu => get("cpu_cores_count"),
        "cu_count" => ratio("simd_count", "simd_per_cu"),
        "num_shader_banks" => ratio("array_count", "simd_arrays_per_engine"),
        "cu_per_engine" => ratio("cu_count", "num_shader_banks"),
        "max_waves_per_cu" => get("simd_per_cu").saturating_mul(get("max_waves_per_simd")),
        "num_xcc" => u64::from(agent.kind == AgentKind::Gpu),
        _ => 0,
    })
}

fn queue(source: &Source, queue: &Queue) -> Vec<String> {
    let fields = [
        queue.id.0.to_string(),
        source.agent_name(queue.agent).into(),
        queue.runtime_id.to_string(),
        format!("{:#018x}", queue.handle),
        queue.slots.to_string(),
    ];
    with_lifetime(fields, queue.life)
}

fn code_object(source: &Source, object: &CodeObject) -> Vec<String> {
    let fields = [
        object.id.0.to_string(),
        optional(object.agent.map(|agent| source.agent_name(agent))),
        object.uri.clone(),
        format!("{:#018x}", object.load_base),
        object.load_size.to_string(),
    ];
    with_lifetime(fields, object.life)
}

fn with_lifetime(fields: [String; 5], life: Lifetime) -> Vec<String> {
    fields.into_iter().chain([life.from_ns.to_string(), optional(life.until_ns)]).collect()
}

fn optional(value: Option<impl ToString>) -> String {
    value.map_or_else(String::new, |value| value.to_string())
}
