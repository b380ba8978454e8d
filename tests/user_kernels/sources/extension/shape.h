#pragma once
constexpr int kThreads = 64;
