#include <cmath>
#include "codegen/graph/evaluate.h"
#include "codegen/support/error.h"
#include "scalar_ops.h"

namespace ingot {
namespace {

namespace device = ingot_device;

template <class Visit>
auto with_element_type(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::kBool: return visit(bool{});
    case DType::kU8: return visit(device::u8{});
    case DType::kI8: return visit(device::i8{});
    case DType::kI16: return visit(device::i16{});
    case DType::kI32: return visit(device::i32{});
    case DType::kI64: return visit(device::i64{});
    case DType::kF16: return visit(device::f16{});
    case DType::kBF16: return visit(device::bf16{});
    case DType::kF32: return visit(float{});
    case DType::kU16: return visit(uint16_t{});
    case DType::kU32: return visit(uint32_t{});
    case DType::kU64: return visit(uint64_t{});
    case DType::kF8E4M3: return visit(device::f8e4m3{});
    case DType::kF8E5M2: return visit(device::f8e5m2{});
    case DType::kF64: break;
  }
  return visit(double{});
}

template <class T>
T load(const char* data, size_t index) {
  if constexpr (device::kSame<T, bool>) return data[index] != 0;
  T value;
  memcpy(&value, data + index * sizeof(T), sizeof(T));
  return value;
}

template <class Element>
Tensor generate(DType dtype, const std::vector<int64_t>& shape, Element element) {
  using T = decltype(element(0));
  const auto count = static_cast<size_t>(element_count(shape));
  std::string bytes(count * sizeof(T), '\0');
  char* out = bytes.data();
  for (size_t i = 0; i < count; ++i) {
    const T value = element(i);
    memcpy(out + i * sizeof(T), &value, sizeof(T));
  }
  return {dtype, shape, Bytes(std::move(bytes))};
}

// One pointer type for every operation keeps this file quick to compile.
template <class T>
using Function = T (*)(T, T, T);

template <class T, size_t Arity, ScalarOpInfo::Domain Domain, class Call>
constexpr Function<T> wrap(Call) {
  if constexpr (Domain != ScalarOpInfo::kAny && device::kIsReal<T> != (Domain == ScalarOpInfo::kFloat)) {
    return nullptr;
  } else if constexpr (Arity == 1) {
    return [](T a, T, T) { return T(Call{}(a)); };
  } else if constexpr (Arity == 2) {
    return [](T a, T b, T) { return T(Call{}(a, b)); };
  } else {
    return [](T a, T b, T c) { return Call{}(a != T(0), b, c); };
  }
}

template <class T>
Function<T> function_of(ScalarOp op) {
#define INGOT_ROW(name, arity, domain, behaviour) \
  wrap<T, arity, ScalarOpInfo::domain>([](auto... x) { return device::op::name(x...); }),
  static const Function<T> functions[] = {INGOT_SCALAR_OPS(INGOT_ROW)};
#undef INGOT_ROW
  return functions[static_cast<size_t>(op)];
}

}  // namespace

Tensor evaluate_cast(const Tensor& x, DType dtype, bool saturate) {
  if (x.dtype == dtype) return x;
  const char* data = x.bytes.data();
  return with_element_type(x.dtype, [&]<class From>(From) {
    return with_element_type(dtype, [&]<class To>(To) {
      return generate(dtype, x.shape, [&](size_t i) {
        if constexpr (device::kSame<From, float> && device::kIsHalf<To>) {
          const auto value = load<float>(data, i);
          if (saturate && fabsf(value) > 65504) return device::convert<To>(device::saturate_as<To>(value));
        }
        return device::convert<To>(load<From>(data, i));
      });
    });
  });
}

bool overflows(const Tensor& x, DType dtype) {
  if (!is_float(x.dtype) || !is_float(dtype) || info(x.dtype).largest <= info(dtype).largest) return false;
  const double largest = info(dtype).largest;
  const char* data = x.bytes.data();
  return with_element_type(x.dtype, [&](auto element) {
    bool any = false;
    for (size_t i = 0, count = x.bytes.size() / sizeof element; i < count; ++i) {
      const double size = __builtin_fabs(static_cast<double>(device::widen(load<decltype(element)>(data, i))));
      any |= size > largest && size < HUGE_VAL;
    }
    return any;
  });
}

Tensor evaluate_elementwise(ScalarOp op, const std::vector<Tensor>& operands, DType dtype) {
  const DType type = compute_type(operands.back().dtype);
  std::vector<Tensor> wide;
  for (size_t i = 0; i < 3; ++i) wide.push_back(i < operands.size() ? evaluate_cast(operands[i], type) : wide[0]);
  const Tensor result = with_element_type(type, [&]<class Stored>(Stored) {
    using T = decltype(device::widen(Stored{}));
    const Function<T> function = function_of<T>(op);
    ensure(function != nullptr, "{} is not defined on {}", info(op).name, type);
    return generate(type, wide[0].shape, [&](size_t i) {
      return function(load<T>(wide[0].bytes.data(), i), load<T>(wide[1].bytes.data(), i),
                      load<T>(wide[2].bytes.data(), i));
    });
  });
  return evaluate_cast(result, dtype);
}

Tensor scalar_tensor(Scalar value, DType dtype) {
  const DType given = std::holds_alternative<double>(value) ? DType::kF64 : DType::kI64;
  const Tensor wide =
      std::visit([&](auto number) { return generate(given, {}, [&](size_t) { return number; }); }, value);
  return evaluate_cast(wide, compute_type(dtype));
}

Scalar first_element(const Tensor& tensor) {
  if (is_float(tensor.dtype)) return load<double>(evaluate_cast(tensor, DType::kF64).bytes.data(), 0);
  return load<int64_t>(evaluate_cast(tensor, DType::kI64).bytes.data(), 0);
}

Scalar convert_scalar(Scalar value, DType dtype, bool saturate) {
  return first_element(evaluate_cast(scalar_tensor(value, dtype), dtype, saturate));
}

}  // namespace ingot
