#include "codegen/user_kernels/clang/list_kernels.h"

#include <clang/AST/ASTConsumer.h>
#include <clang/AST/Attr.h>
#include <clang/AST/DeclTemplate.h>
#include <clang/AST/Mangle.h>
#include <clang/AST/RecordLayout.h>

#include <set>

namespace ingot {
namespace {

namespace json = llvm::json;
using llvm::dyn_cast;

// The variable whose initializer names the template instance that a plan asks for.
constexpr const char* kInstanceVariable = "ingot_instance";
constexpr uint64_t kMostArrayFields = 4096;

// The host target has no CUDA attributes, so its macros leave annotations.
const clang::AnnotateAttr* annotation(const clang::Decl& declaration, llvm::StringRef text) {
  for (const auto* attribute : declaration.specific_attrs<clang::AnnotateAttr>()) {
    if (attribute->getAnnotation() == text) return attribute;
  }
  return nullptr;
}

bool is_kernel(const clang::FunctionDecl& function) {
  return function.hasAttr<clang::CUDAGlobalAttr>() || annotation(function, "kernel") != nullptr;
}

const clang::FunctionDecl* function_named_in(const clang::Stmt* expression) {
  if (expression == nullptr) return nullptr;
  if (const auto* name = dyn_cast<clang::DeclRefExpr>(expression))
    return dyn_cast<clang::FunctionDecl>(name->getDecl());
  for (const clang::Stmt* part : expression->children()) {
    if (const clang::FunctionDecl* found = function_named_in(part)) return found;
  }
  return nullptr;
}

// ROCm 6 keeps the x, y, z and w of a float4 in a nameless struct inside a union.
const clang::FieldDecl* components_of_vector(const clang::CXXRecordDecl& record) {
  if (record.getName() != "HIP_vector_base" || record.field_empty()) return nullptr;
  const clang::FieldDecl* whole = *record.field_begin();
  if (!whole->isAnonymousStructOrUnion()) return nullptr;
  for (const clang::FieldDecl* view : whole->getType()->getAsCXXRecordDecl()->fields()) {
    if (view->isAnonymousStructOrUnion()) return view;
  }
  return nullptr;
}

class KernelLister {
 public:
  explicit KernelLister(clang::ASTContext& context)
      : context_(context), mangler_(context.createMangleContext()), policy_(context.getLangOpts()) {
    policy_.SuppressUnwrittenScope = true;
  }

  json::Object run() {
    visit(*context_.getTranslationUnitDecl());
    return json::Object{{"kernels", std::move(kernels_)}, {"templates", std::move(templates_)}};
  }

 private:
  void visit(const clang::DeclContext& scope) {
    for (const clang::Decl* declaration : scope.decls()) {
      if (llvm::isa<clang::NamespaceDecl, clang::LinkageSpecDecl>(declaration)) {
        visit(*dyn_cast<clang::DeclContext>(declaration));
      } else if (const auto* function = dyn_cast<clang::FunctionDecl>(declaration)) {
        add(*function, false);
      } else if (const auto* pattern = dyn_cast<clang::FunctionTemplateDecl>(declaration)) {
        add_template(*pattern);
      } else if (const auto* variable = dyn_cast<clang::VarDecl>(declaration)) {
        if (variable->getIdentifier() == nullptr || variable->getName() != kInstanceVariable) continue;
        if (const clang::FunctionDecl* instance = function_named_in(variable->getInit())) add(*instance, true);
      }
    }
  }

  void add_template(const clang::FunctionTemplateDecl& pattern) {
    if (!is_kernel(*pattern.getTemplatedDecl()) || !pattern.isThisDeclarationADefinition()) return;
    json::Array arguments;
    for (const clang::NamedDecl* argument : *pattern.getTemplateParameters())
      arguments.push_back(describe_template_argument(*argument));
    templates_.push_back(json::Object{{"name", name_of(pattern)},
                                      {"arguments", std::move(arguments)},
                                      {"parameters", describe_parameters(*pattern.getTemplatedDecl())}});
    for (const clang::FunctionDecl* instance : pattern.specializations()) add(*instance, false);
  }

  json::Object describe_template_argument(const clang::NamedDecl& argument) const {
    json::Object about{
        {"name", argument.getNameAsString()}, {"kind", "other"}, {"optional", argument.isParameterPack()}};
    if (const auto* type = dyn_cast<clang::TemplateTypeParmDecl>(&argument)) {
      about["kind"] = "type";
      if (type->hasDefaultArgument()) about["optional"] = true;
    } else if (const auto* value = dyn_cast<clang::NonTypeTemplateParmDecl>(&argument)) {
      about["kind"] = value->getType()->isBooleanType() ? "bool" : "integer";
      if (value->hasDefaultArgument()) about["optional"] = true;
      const clang::EnumDecl* choices = value->getType()->getAsEnumDecl();
      if (choices != nullptr && !choices->enumerators().empty()) {
        about["kind"] = "enum";
        about["example"] = name_of(**choices->enumerator_begin());
      }
    }
    return about;
  }

  json::Array describe_parameters(const clang::FunctionDecl& function) const {
    json::Array parameters;
    for (const clang::ParmVarDecl* parameter : function.parameters())
      parameters.push_back(describe(parameter->getType(), parameter->getNameAsString(), 0));
    return parameters;
  }

  void add(const clang::FunctionDecl& declared, bool is_requested) {
    const clang::FunctionDecl* function = declared.getDefinition();
    if (function == nullptr || !is_kernel(*function) || (!seen_.insert(function).second && !is_requested)) return;
    kernels_.push_back(json::Object{{"name", name_of(*function)},
                                    {"symbol", symbol_of(*function)},
                                    {"requested", is_requested},
                                    {"most_threads", launch_bound(*function)},
                                    {"parameters", describe_parameters(*function)}});
  }

  std::string name_of(const clang::NamedDecl& declaration) const {
    std::string name;
    llvm::raw_string_ostream out(name);
    declaration.getNameForDiagnostic(out, policy_, true);
    return name;
  }

  std::string symbol_of(const clang::FunctionDecl& function) const {
    if (!mangler_->shouldMangleDeclName(&function)) return function.getNameAsString();
    std::string symbol;
    llvm::raw_string_ostream out(symbol);
    const bool is_cuda = function.hasAttr<clang::CUDAGlobalAttr>();
    mangler_->mangleName(
        is_cuda ? clang::GlobalDecl(&function, clang::KernelReferenceKind::Kernel) : clang::GlobalDecl(&function), out);
    return symbol;
  }

  int64_t launch_bound(const clang::FunctionDecl& function) const {
    const clang::Expr* bound = nullptr;
    if (const auto* bounds = function.getAttr<clang::CUDALaunchBoundsAttr>()) bound = bounds->getMaxThreads();
    if (const auto* bounds = function.getAttr<clang::AMDGPUFlatWorkGroupSizeAttr>()) bound = bounds->getMax();
    if (const auto* bounds = annotation(function, "launch_bounds")) bound = *bounds->args_begin();
    clang::Expr::EvalResult result;
    return bound != nullptr && bound->EvaluateAsInt(result, context_) ? result.Val.getInt().getExtValue() : 0;
  }

  // A pointer's target is described one level deep, since a struct may point to itself.
  json::Object describe(clang::QualType written, const std::string& name, int64_t offset,
                        bool follow_pointers = true) const {
    const clang::QualType type = written.getCanonicalType();
    const bool has_size = !type->isDependentType() && !type->isIncompleteType() && !type->isFunctionType();
    json::Object about{{"name", name},
                       {"offset", offset},
                       {"spelling", type.getUnqualifiedType().getAsString(policy_)},
                       {"const", context_.getBaseElementType(type).isConstQualified()},
                       {"bytes", has_size ? context_.getTypeSizeInChars(type).getQuantity() : 0},
                       {"alignment", has_size ? context_.getTypeAlignInChars(type).getQuantity() : 1},
                       {"kind", has_size ? kind_of(type) : "other"}};
    if (type->isPointerType() && follow_pointers) about["target"] = describe(type->getPointeeType(), "", 0, false);
    if (has_size && (type->isRecordType() || type->isConstantArrayType())) {
      json::Array fields;
      add_fields(type, 0, follow_pointers, fields);
      about["fields"] = std::move(fields);
    }
    return about;
  }

  static const char* kind_of(clang::QualType type) {
    if (type->isPointerType()) return "pointer";
    if (type->isBooleanType()) return "bool";
    if (type->isBFloat16Type()) return "bfloat";
    if (type->isRealFloatingType()) return "float";
    if (type->isIntegralOrEnumerationType()) return type->isSignedIntegerOrEnumerationType() ? "signed" : "unsigned";
    return type->isRecordType() || type->isConstantArrayType() ? "struct" : "other";
  }

  // Unions and bit-fields have no fields that a plan could set.
  void add_fields(clang::QualType type, int64_t start, bool follow_pointers, json::Array& fields) const {
    if (const clang::ConstantArrayType* array = context_.getAsConstantArrayType(type)) {
      const int64_t step = context_.getTypeSizeInChars(array->getElementType()).getQuantity();
      for (int64_t i = 0; i < static_cast<int64_t>(std::min(array->getZExtSize(), kMostArrayFields)); ++i) {
        fields.push_back(describe(array->getElementType(), std::to_string(i), start + i * step, follow_pointers));
      }
      return;
    }
    const clang::CXXRecordDecl* record = type->getAsCXXRecordDecl();
    if (record == nullptr || record->isUnion() || record->isInvalidDecl()) return;
    const clang::ASTRecordLayout& layout = context_.getASTRecordLayout(record);
    for (const clang::CXXBaseSpecifier& base : record->bases()) {
      if (base.isVirtual()) continue;
      const int64_t offset = layout.getBaseClassOffset(base.getType()->getAsCXXRecordDecl()).getQuantity();
      add_fields(base.getType(), start + offset, follow_pointers, fields);
    }
    if (const clang::FieldDecl* components = components_of_vector(*record))
      return add_fields(components->getType(), start, follow_pointers, fields);
    for (const clang::FieldDecl* field : record->fields()) {
      const auto offset = static_cast<int64_t>(layout.getFieldOffset(field->getFieldIndex()) / 8);
      json::Object about = describe(field->getType(), field->getNameAsString(), start + offset, follow_pointers);
      if (field->isBitField()) about["kind"] = "other";
      fields.push_back(std::move(about));
    }
  }

  clang::ASTContext& context_;
  std::unique_ptr<clang::MangleContext> mangler_;
  clang::PrintingPolicy policy_;
  std::set<const clang::FunctionDecl*> seen_;
  json::Array kernels_;
  json::Array templates_;
};

class ListKernels final : public clang::ASTFrontendAction {
 public:
  explicit ListKernels(json::Object& result) : result_(result) {}

 private:
  struct Consumer final : clang::ASTConsumer {
    explicit Consumer(json::Object& into) : result(into) {}
    void HandleTranslationUnit(clang::ASTContext& context) override {
      if (!context.getDiagnostics().hasErrorOccurred()) result = KernelLister(context).run();
    }
    json::Object& result;
  };

  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance&, llvm::StringRef) override {
    return std::make_unique<Consumer>(result_);
  }

  json::Object& result_;
};

}  // namespace

std::unique_ptr<clang::FrontendAction> list_kernels(json::Object& result) {
  return std::make_unique<ListKernels>(result);
}

}  // namespace ingot
