#include "formats/random_bits.h"

namespace isoform::formats {
namespace {

constexpr ElementType kWord = ElementType::U32, kDoubleWord = ElementType::U64;

Term low_word(Term x) { return x.to(kWord); }
Term high_word(Term x) { return (x >> 32).to(kWord); }

}  // namespace

Term double_word(Term low, Term high) { return low.to(kDoubleWord) | (high.to(kDoubleWord) << 32); }

Terms threefry(Term key, Term counter) {
  constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  const Term keys[] = {low_word(key), high_word(key), low_word(key) ^ high_word(key) ^ 0x1BD11BDA};
  Term a = low_word(counter) + keys[0], b = high_word(counter) + keys[1];
  for (int round = 0; round < 20; ++round) {
    const int rotation = kRotations[round % 8];
    a = a + b;
    b = a ^ ((b << rotation) | (b >> (32 - rotation)));
    if (round % 4 != 3) continue;
    const int injection = round / 4 + 1;
    a = a + keys[injection % 3];
    b = b + keys[(injection + 1) % 3] + injection;
  }
  return {a, b};
}

Terms philox(Term key, Term counter_low, Term counter_high) {
  Terms x{low_word(counter_low), high_word(counter_low), low_word(counter_high),
          high_word(counter_high)};
  Term first_key = low_word(key), second_key = high_word(key);
  for (int round = 0; round < 10; ++round) {
    const Term p = x[0].to(kDoubleWord) * 0xD2511F53, q = x[2].to(kDoubleWord) * 0xCD9E8D57;
    x = {high_word(q) ^ x[1] ^ first_key, low_word(q), high_word(p) ^ x[3] ^ second_key,
         low_word(p)};
    first_key = first_key + 0x9E3779B9;
    second_key = second_key + 0xBB67AE85;
  }
  return x;
}

}  // namespace isoform::formats
