// Devices, plans, timing and diagnostics.

#include <utility>

#include "addon/exports.h"
#include "cpu/cpu_backend.h"

namespace halfcore {
namespace {

CpuBackend& cpuBackend(Call& call) { return static_cast<CpuBackend&>(call.instance().device(0).backend()); }
napi_value toNumber(Call& call, double value) { return Napi::Number::New(call.env(), value); }

void configure(Call& call) {
  call.instance().diagnostics.poison = call.flag();
  call.instance().diagnostics.exactSizes = call.flag();
}

napi_value loadCuda(Call& call) { return toNumber(call, call.instance().loadCuda(call.text())); }

napi_value deviceInfo(Call& call) {
  const DeviceInfo info = call.device().backend().info();
  auto result = Napi::Object::New(call.env());
  result.Set("name", info.name);
  result.Set("architecture", info.architecture);
  result.Set("simulated", info.simulated);
  result.Set("multiprocessors", info.multiprocessors);
  return result;
}

void synchronize(Call& call) {
  call.instance().background.waitForAll();
  call.device().backend().synchronize();
}

napi_value threads(Call& call) { return toNumber(call, cpuBackend(call).threads()); }

void setThreads(Call& call) {
  const int64_t count = call.integer();
  require(count >= 1 && count <= INT16_MAX, "the thread count is out of range");
  cpuBackend(call).setThreads(static_cast<int>(count));
}

void startTrace(Call& call) { call.instance().diagnostics.tracing = true; }

napi_value stopTrace(Call& call) {
  Diagnostics& diagnostics = call.instance().diagnostics;
  auto names = Napi::Array::New(call.env());
  for (const std::string& name : diagnostics.kernels) names.Set(names.Length(), name);
  diagnostics.kernels.clear();
  diagnostics.tracing = false;
  return names;
}

void requestPlan(Call& call) {
  const std::string name = call.text();
  const int64_t multiprocessors = call.integer();
  require(multiprocessors >= 0 && multiprocessors <= INT16_MAX, "the multiprocessor count is out of range");
  call.instance().diagnostics.planName = name;
  call.instance().diagnostics.planMultiprocessors = static_cast<int>(multiprocessors);
}

// Graphs hold the plans that they were captured with.
TunedPlans& changingPlans(Call& call) {
  const int64_t device = call.integer();
  call.instance().replayer(device).dropGraphs();
  return call.instance().device(device).tunedPlans();
}

// The pairs of a product and its plan, which replace any that the device has for the same products.
void addTunedPlans(Call& call) {
  TunedPlans& plans = changingPlans(call);
  for (const auto& [product, label] : call.argument().As<Napi::Object>()) {
    plans.labels[product.As<Napi::String>()] = label.AsValue().As<Napi::String>();
  }
}

void startTuning(Call& call) { call.device().tunedPlans().isTuning = true; }

// Returns the plans that were measured since `startTuning`.
napi_value stopTuning(Call& call) {
  TunedPlans& plans = changingPlans(call);
  plans.isTuning = false;
  auto measured = Napi::Object::New(call.env());
  for (const std::string& product : std::exchange(plans.measured, {})) measured.Set(product, plans.labels[product]);
  return measured;
}

void markTime(Call& call) { call.device().backend().markTime(); }

napi_value takeTimeMarks(Call& call) {
  auto marks = Napi::Array::New(call.env());
  for (const double mark : call.device().backend().takeTimeMarks()) marks.Set(marks.Length(), mark);
  return marks;
}

void startProfile(Call& call) { call.instance().diagnostics.profiler.start(); }

napi_value profiledKernels(Call& call) {
  return toNumber(call, static_cast<double>(call.instance().diagnostics.profiler.kernelCount()));
}

napi_value stopProfile(Call& call) {
  auto spans = Napi::Array::New(call.env());
  for (const Profiler::Span& span : call.instance().diagnostics.profiler.stop()) {
    auto entry = Napi::Object::New(call.env());
    entry.Set("name", span.name);
    entry.Set("isMain", span.isMain);
    entry.Set("helperBytes", static_cast<double>(span.helperBytes));
    entry.Set("start", span.start);
    entry.Set("end", span.end);
    spans.Set(spans.Length(), entry);
  }
  return spans;
}

napi_value runPeakLoop(Call& call) {
  Backend& backend = call.device().backend();
  const int64_t dtype = call.integer();
  const int64_t iterations = call.integer();
  require(dtype >= 0 && dtype <= static_cast<int>(DType::Float32), "expected a float dtype");
  return toNumber(call, backend.runPeakLoop(static_cast<DType>(dtype), iterations));
}

}  // namespace

void exportRuntime(Napi::Object& exports, Instance& instance) {
  exportFunction<configure>(exports, instance, "configure");
  exportFunction<loadCuda>(exports, instance, "loadCuda");
  exportFunction<deviceInfo>(exports, instance, "deviceInfo");
  exportFunction<synchronize>(exports, instance, "synchronize");
  exportFunction<threads>(exports, instance, "threads");
  exportFunction<setThreads>(exports, instance, "setThreads");
  exportFunction<startTrace>(exports, instance, "startTrace");
  exportFunction<stopTrace>(exports, instance, "stopTrace");
  exportFunction<requestPlan>(exports, instance, "requestPlan");
  exportFunction<addTunedPlans>(exports, instance, "addTunedPlans");
  exportFunction<startTuning>(exports, instance, "startTuning");
  exportFunction<stopTuning>(exports, instance, "stopTuning");
  exportFunction<markTime>(exports, instance, "markTime");
  exportFunction<takeTimeMarks>(exports, instance, "takeTimeMarks");
  exportFunction<startProfile>(exports, instance, "startProfile");
  exportFunction<profiledKernels>(exports, instance, "profiledKernels");
  exportFunction<stopProfile>(exports, instance, "stopProfile");
  exportFunction<runPeakLoop>(exports, instance, "runPeakLoop");
}

}  // namespace halfcore
