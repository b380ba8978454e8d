// Complex tensors, as their two parts. In memory the parts lie together, along a last axis of two.
#pragma once

#include "codegen/graph/build.h"

namespace ingot {

struct Complex {
  Value re;
  Value im;
};

Complex unpacked(Value pairs);
Value packed(const Complex& z);
Complex as_complex(Value real);

Complex operator+(const Complex& a, const Complex& b);
Complex operator-(const Complex& a, const Complex& b);
Complex operator*(const Complex& a, const Complex& b);
Complex operator*(const Complex& a, Value b);
Complex operator/(const Complex& a, const Complex& b);
Complex conjugate(const Complex& z);
Complex times_i(const Complex& z);
Complex where(Value condition, const Complex& a, const Complex& b);

Value abs_of(const Complex& z);
Value angle_of(const Complex& z);
Complex polar(Value length, Value angle);
Complex exp_of(const Complex& z);
Complex log_of(const Complex& z);
Complex sqrt_of(const Complex& z);
Complex power(const Complex& base, const Complex& exponent);
Complex sinh_of(const Complex& z);
Complex cosh_of(const Complex& z);
Complex tanh_of(const Complex& z);

}  // namespace ingot
