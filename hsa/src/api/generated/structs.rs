// Written by `cargo xtask generate` from ROCm's headers. Do not edit.
#![cfg_attr(rustfmt, rustfmt_skip)]

use super::*;

pub const HSA_AMD_CLOCK_COUNTERS_S: Shape = Struct(32, &[field("gpu_clock_counter", 0, Scalar(Unsigned(8))), field("cpu_clock_counter", 8, Scalar(Unsigned(8))), field("system_clock_counter", 16, Scalar(Unsigned(8))), field("system_clock_frequency", 24, Scalar(Unsigned(8)))]);
pub const HSA_AMD_HDP_FLUSH_S: Shape = Struct(16, &[field("HDP_MEM_FLUSH_CNTL", 0, Scalar(Address)), field("HDP_REG_FLUSH_CNTL", 8, Scalar(Address))]);
pub const HSA_AMD_IPC_MEMORY_S: Shape = Struct(32, &[field("handle", 0, Array(&Scalar(Unsigned(4)), 8))]);
pub const HSA_AMD_MEMORY_ACCESS_DESC_S: Shape = Struct(16, &[field("permissions", 0, Scalar(Enum(enums::hsa_access_permission_t))), field("agent_handle", 8, Scalar(Handle(HandleKind::Agent)))]);
pub const HSA_AMD_POINTER_INFO_S: Shape = Struct(56, &[field("size", 0, Scalar(Unsigned(4))), field("type", 4, Scalar(Enum(enums::hsa_amd_pointer_type_t))), field("agentBaseAddress", 8, Scalar(Address)), field("hostBaseAddress", 16, Scalar(Address)), field("sizeInBytes", 24, Scalar(Unsigned(8))), field("userData", 32, Scalar(Address)), field("agentOwner", 40, Scalar(Handle(HandleKind::Agent))), field("global_flags", 48, Scalar(Unsigned(4))), field("registered", 52, Scalar(Bool))]);
pub const HSA_AMD_PROFILING_ASYNC_COPY_TIME_S: Shape = Struct(16, &[field("start", 0, Scalar(Unsigned(8))), field("end", 8, Scalar(Unsigned(8)))]);
pub const HSA_AMD_PROFILING_DISPATCH_TIME_S: Shape = Struct(16, &[field("start", 0, Scalar(Unsigned(8))), field("end", 8, Scalar(Unsigned(8)))]);
pub const HSA_AMD_SVM_ATTRIBUTE_PAIR_S: Shape = Struct(16, &[field("attribute", 0, Scalar(Unsigned(8))), field("value", 8, Scalar(Unsigned(8)))]);
pub const HSA_DIM3_S: Shape = Struct(12, &[field("x", 0, Scalar(Unsigned(4))), field("y", 4, Scalar(Unsigned(4))), field("z", 8, Scalar(Unsigned(4)))]);
pub const HSA_EXT_IMAGE_DATA_INFO_S: Shape = Struct(16, &[field("size", 0, Scalar(Unsigned(8))), field("alignment", 8, Scalar(Unsigned(8)))]);
pub const HSA_EXT_IMAGE_DESCRIPTOR_S: Shape = Struct(48, &[field("geometry", 0, Scalar(Enum(enums::hsa_ext_image_geometry_t))), field("width", 8, Scalar(Unsigned(8))), field("height", 16, Scalar(Unsigned(8))), field("depth", 24, Scalar(Unsigned(8))), field("array_size", 32, Scalar(Unsigned(8))), field("format", 40, structs::HSA_EXT_IMAGE_FORMAT_S)]);
pub const HSA_EXT_IMAGE_FORMAT_S: Shape = Struct(8, &[field("channel_type", 0, Scalar(Enum(enums::hsa_ext_image_channel_type_t))), field("channel_order", 4, Scalar(Enum(enums::hsa_ext_image_channel_order_t)))]);
pub const HSA_EXT_IMAGE_REGION_S: Shape = Struct(24, &[field("offset", 0, structs::HSA_DIM3_S), field("range", 12, structs::HSA_DIM3_S)]);
pub const HSA_EXT_SAMPLER_DESCRIPTOR_S: Shape = Struct(12, &[field("coordinate_mode", 0, Scalar(Enum(enums::hsa_ext_sampler_coordinate_mode_t))), field("filter_mode", 4, Scalar(Enum(enums::hsa_ext_sampler_filter_mode_t))), field("address_mode", 8, Scalar(Enum(enums::hsa_ext_sampler_addressing_mode_t)))]);
pub const HSA_EXT_SAMPLER_DESCRIPTOR_V2_S: Shape = Struct(20, &[field("coordinate_mode", 0, Scalar(Enum(enums::hsa_ext_sampler_coordinate_mode_t))), field("filter_mode", 4, Scalar(Enum(enums::hsa_ext_sampler_filter_mode_t))), field("address_modes", 8, Array(&Scalar(Enum(enums::hsa_ext_sampler_addressing_mode_t)), 3))]);
pub const HSA_PITCHED_PTR_S: Shape = Struct(24, &[field("base", 0, Scalar(Address)), field("pitch", 8, Scalar(Unsigned(8))), field("slice", 16, Scalar(Unsigned(8)))]);
