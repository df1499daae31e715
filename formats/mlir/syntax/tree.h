#pragma once

// MLIR text as a tree. It knows no op's meaning, and its strings point into the Source.

#include <deque>
#include <initializer_list>
#include <map>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/mlir/syntax/lexer.h"
#include "ir/affine/affine.h"
#include "ir/tensor.h"

namespace isoform::formats::mlir {

/// A size written as `?`.
inline constexpr int64_t kDynamic = -1;

struct Attr;

struct TypeSyntax {
  enum class Kind : uint8_t {
    Tensor,
    Scalar,
    Tuple,
    Unsupported,  ///< Refused only if the program uses it. `text` is the part at fault.
  };

  Kind kind = Kind::Unsupported;
  ir::Type type;  ///< `index` is i64, and a complex number has the type of its parts.
  bool is_index = false, is_complex = false;
  std::vector<TypeSyntax> members;
  std::string_view text;
  size_t at = 0;
  const Attr* attrs = nullptr;  ///< The dictionary after a function's result type.
};

using Types = std::vector<TypeSyntax>;

struct Signature {
  Types inputs, results;
};

struct Attr {
  enum class Kind : uint8_t {
    Unit,
    Number,  ///< `text` has the sign.
    String,
    Word,
    Symbol,    ///< `text` lacks the @.
    Value,     ///< An operand inside a clause, as in `low[%c0, 1]` or `ins(%x : T)`.
    List,      ///< Also `array<i64: 1, 2>`, the range `0:4:2` and the pair `[0] x [1]`.
    Dict,      ///< Its items have keys.
    Dense,     ///< `body` is the offset of the elements, which are read once they are needed.
    Resource,  ///< `text` names the blob.
    Type,
    Map,
    Opaque,  ///< `#dialect.name<...>`. `body` is the offset of what the angle brackets hold.
  };

  /// What a reader has made of it. One that no reader looked at is refused: see attributes.h.
  enum class Use : uint8_t { None, Whole, ByFields };

  Kind kind = Kind::Unit;
  mutable Use use = Use::None;
  std::string_view key;
  std::string_view text;
  std::string_view entry;  ///< In a dictionary: all of `key = value`.
  size_t at = 0;
  size_t body = 0;
  std::span<const Attr> items;
  const TypeSyntax* type = nullptr;
  const Signature* signature = nullptr;
  const ir::AffineMap* map = nullptr;

  const Attr& taken() const {
    if (use == Use::None) use = Use::Whole;
    return *this;
  }
};

/// Takes the first attribute under any of the keys: an op's pretty and generic forms name them
/// apart.
const Attr* find(std::span<const Attr> attrs, std::initializer_list<std::string_view> keys);

/// What matters of a `loc(...)`: its first file position, and the aliases that come before that.
struct LocationSyntax {
  std::vector<std::string_view> aliases;
  std::string_view file, line;
  std::string_view name;  ///< Of `loc("name")`.
  std::string_view text;  ///< All that is between the parentheses.
};

struct BlockArgument {
  Token name;
  TypeSyntax type;  ///< Has no `text` where the op's syntax gives none.
  std::span<const Attr> attrs;
  LocationSyntax location;
};

struct Op;

/// Always of one block.
struct Region {
  std::vector<BlockArgument> arguments;
  std::vector<Op> ops;
  size_t at = 0;
};

struct Op {
  struct Results {
    Token name;
    int64_t count;
  };

  std::string_view name;
  size_t at = 0;
  size_t end = 0, end_of_location = 0;
  bool is_generic = false;
  std::vector<Results> results;
  std::vector<Token> operands;
  std::vector<Attr> attrs;
  std::vector<Attr> positional;  ///< Attributes that the pretty form gives without a key.
  std::vector<Region> regions;
  /// The types before and after the arrow. Without an arrow, all are inputs.
  Signature types;
  bool has_arrow = false;
  LocationSyntax location;
};

/// Owns what attributes point to, so that an alias is copied in constant time.
struct Arena {
  std::deque<std::vector<Attr>> lists;
  std::deque<TypeSyntax> types;
  std::deque<Signature> signatures;
  std::deque<ir::AffineMap> maps;
  std::unordered_map<std::string_view, Attr> attribute_aliases;
  std::unordered_map<std::string_view, TypeSyntax> type_aliases;
};

struct File {
  struct Alias {
    std::string_view name, definition;  ///< The latter starts with the name.
  };

  std::vector<Op> ops;
  std::vector<Alias> aliases;
  std::vector<Attr> resources_by_dialect;
  std::unordered_map<std::string_view, LocationSyntax> location_aliases;
  std::unordered_map<std::string, Attr> resources;
  std::map<std::string, ir::Tensor> given;  ///< Resources that came beside the text.
  Arena arena;
};

}  // namespace isoform::formats::mlir
