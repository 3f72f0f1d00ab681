// Compiled programs: their slots, and their replay. Each function takes the device, and then the program's number.

#include <utility>

#include "addon/exports.h"
#include "addon/promise.h"
#include "cpu/cpu_backend.h"

namespace halfcore {
namespace {

Replayer& replayerOf(Call& call) { return call.instance().replayer(call.integer()); }
Program& programOf(Call& call) {
  Replayer& replayer = replayerOf(call);
  return replayer.program(call.integer());
}
int slotIndex(Call& call, Program& program) {
  return static_cast<int>(call.integer(0, std::ssize(program.slots()) - 1));
}

template <class Number, napi_typedarray_type kType>
std::span<const Number> numbersOf(Call& call) {
  const Napi::Value array = call.argument();
  require(array.IsTypedArray() && array.As<Napi::TypedArray>().TypedArrayType() == kType,
          "expected another kind of typed array");
  const auto numbers = array.As<Napi::TypedArrayOf<Number>>();
  return {numbers.Data(), numbers.ElementLength()};
}

void addProgram(Call& call) {
  Replayer& replayer = replayerOf(call);
  const int64_t id = call.integer();
  replayer.add(id, numbersOf<double, napi_float64_array>(call));
}

void removeProgram(Call& call) {
  Replayer& replayer = replayerOf(call);
  replayer.remove(call.integer());
}

void bindSlot(Call& call) {
  Program& program = programOf(call);
  const int slot = slotIndex(call, program);
  const Napi::Value handle = call.argument();
  program.bind(slot, handle.IsUndefined() ? nullptr : call.instance().buffers.find(handle), call.integer(0));
}

// Between a slot and the part of a buffer that starts at an offset.
template <bool kIntoSlot>
void copySlot(Call& call) {
  Program& program = programOf(call);
  const Program::Slot& slot = program.slots()[slotIndex(call, program)];
  const Buffer& outside = kIntoSlot ? call.buffer() : call.writtenBuffer();
  const auto start = call.integer(0, static_cast<int64_t>(outside.bytes()) - static_cast<int64_t>(slot.bytes));
  const auto [inside, offset] = program.locate(slot);
  require(inside && &outside.device() == &program.device(), "the buffer does not suit its slot");
  char* const ends[] = {outside.data() + start, inside->data() + offset};
  program.device().backend().copy(ends[kIntoSlot], ends[!kIntoSlot], slot.bytes);
}

napi_value slotWindow(Call& call) {
  Program& program = programOf(call);
  Program::Slot& slot = program.slots()[slotIndex(call, program)];
  require(!slot.isBound, "the slot is not in the arena");
  std::shared_ptr<Buffer> window = program.arena().window(slot.arenaOffset, slot.bytes);
  slot.lastWindow = window;
  return call.instance().buffers.share(std::move(window));
}

napi_value beginReplay(Call& call) {
  Replayer& replayer = replayerOf(call);
  const int64_t id = call.integer();
  if (!call.flag()) call.instance().background.waitForAll();
  return Napi::Boolean::New(call.env(), replayer.begin(id, numbersOf<int32_t, napi_int32_array>(call)));
}

void endReplay(Call& call) { replayerOf(call).end(); }

std::pair<int, int> launchRange(Call& call, const Program& program) {
  const int64_t count = std::ssize(program.code()->launches);
  const auto first = static_cast<int>(call.integer(0, count - 1));
  return {first, static_cast<int>(call.integer(first + 1, count))};
}

void prepareLaunches(Call& call) {
  Replayer& replayer = replayerOf(call);
  const int64_t id = call.integer();
  const auto [first, end] = launchRange(call, replayer.program(id));
  replayer.prepare(id, first, end);
}

void runLaunches(Call& call) {
  Replayer& replayer = replayerOf(call);
  const int64_t id = call.integer();
  const auto [first, end] = launchRange(call, replayer.program(id));
  const auto only = static_cast<int>(call.integer(-1, end - 1));
  require(only < 0 || only >= first, "the launch is outside its segment");
  replayer.run(id, first, end, only);
}

napi_value lastDispatched(Call& call) { return Napi::Number::New(call.env(), programOf(call).lastDispatched()); }

// Returns a function that gives a promise of the run's end. Each promise takes a thread of Node's pool until then.
napi_value startInBackground(Call& call) {
  Instance& instance = call.instance();
  Program& program = programOf(call);
  require(&program.device() == &instance.device(0) && program.arena().memory() &&
              program.arenaBytes() <= program.arena().bytes(),
          "expected a replay that has begun on the CPU");
  const int threads = static_cast<CpuBackend&>(program.device().backend()).threads();
  const std::shared_future<void> done =
      instance.background.start(program, createCpuBackend,
                                [threads](Backend& backend) { static_cast<CpuBackend&>(backend).setThreads(threads); });
  return Napi::Function::New(call.env(), [done](const Napi::CallbackInfo& info) {
    const auto settle = [](napi_env env) -> napi_value { return Napi::Env(env).Undefined(); };
    return Napi::Value(info.Env(), promiseAfter(info.Env(), "halfcore.replay", [done] { done.get(); }, settle));
  });
}

void reapBackground(Call& call) { call.instance().background.reap(); }
void releaseArenas(Call& call) { call.instance().releaseArenas(); }

// Undefined if there are none.
napi_value takeWarnings(Call& call) {
  std::vector<std::string>& warnings = call.instance().diagnostics.warnings;
  if (warnings.empty()) return nullptr;
  auto texts = Napi::Array::New(call.env());
  for (const std::string& text : std::exchange(warnings, {})) texts.Set(texts.Length(), text);
  return texts;
}

}  // namespace

void exportPrograms(Napi::Object& exports, Instance& instance) {
  exportFunction<addProgram>(exports, instance, "addProgram");
  exportFunction<removeProgram>(exports, instance, "removeProgram");
  exportFunction<bindSlot>(exports, instance, "bindSlot");
  exportFunction<copySlot<true>>(exports, instance, "copyIntoSlot");
  exportFunction<copySlot<false>>(exports, instance, "copyFromSlot");
  exportFunction<slotWindow>(exports, instance, "slotWindow");
  exportFunction<beginReplay>(exports, instance, "beginReplay");
  exportFunction<endReplay>(exports, instance, "endReplay");
  exportFunction<prepareLaunches>(exports, instance, "prepareLaunches");
  exportFunction<runLaunches>(exports, instance, "runLaunches");
  exportFunction<lastDispatched>(exports, instance, "lastDispatched");
  exportFunction<startInBackground>(exports, instance, "startInBackground");
  exportFunction<reapBackground>(exports, instance, "reapBackground");
  exportFunction<releaseArenas>(exports, instance, "releaseArenas");
  exportFunction<takeWarnings>(exports, instance, "takeWarnings");
}

}  // namespace halfcore
