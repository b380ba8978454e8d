#include "codegen/user_kernels/clang/retarget.h"

#include <clang/AST/ASTConsumer.h>
#include <clang/AST/Attr.h>
#include <clang/AST/DynamicRecursiveASTVisitor.h>
#include <clang/AST/ExprCXX.h>
#include <clang/AST/TypeLoc.h>
#include <clang/Frontend/CompilerInstance.h>
#include <clang/Lex/MacroArgs.h>
#include <clang/Lex/Preprocessor.h>

#include "codegen/user_kernels/clang/fixed_warps.h"
#include "codegen/user_kernels/clang/source_edits.h"

namespace ingot {
namespace {

namespace json = llvm::json;
using clang::SourceLocation;
using llvm::StringRef;

using Renaming = std::pair<StringRef, StringRef>;

constexpr const char* kRuntime = "hip/hip_runtime.h";
constexpr Renaming kHeaders[] = {{"cuda.h", kRuntime},
                                 {"cuda_runtime.h", kRuntime},
                                 {"cuda_runtime_api.h", kRuntime},
                                 {"device_functions.h", kRuntime},
                                 {"device_launch_parameters.h", kRuntime},
                                 {"math_constants.h", kRuntime},
                                 {"vector_functions.h", kRuntime},
                                 {"vector_types.h", kRuntime},
                                 {"cuda_fp16.h", "hip/hip_fp16.h"},
                                 {"cuda_bf16.h", "hip/hip_bf16.h"},
                                 {"cooperative_groups.h", "hip/hip_cooperative_groups.h"}};
constexpr StringRef kNvidiaOnlyHeaders[] = {"cuda",  "cute/",  "cutlass/", "cub/",  "cooperative_groups/",
                                            "mma.h", "cublas", "curand",   "cudnn", "thrust/"};
// System headers must not see these defined.
constexpr Renaming kMacros[] = {{"__CUDACC__", "__HIPCC__"}, {"__CUDA_ARCH__", "INGOT_CUDA_ARCH"}};
// In HIP these span a wavefront, and in CUDA they are gone.
constexpr StringRef kWavefrontFunctions[] = {"__shfl",   "__shfl_up", "__shfl_down", "__shfl_xor",
                                             "__ballot", "__any",     "__all",       "__lane_id"};

StringRef renamed(llvm::ArrayRef<Renaming> table, StringRef name) {
  const auto* row = llvm::find_if(table, [&](const Renaming& each) { return each.first == name; });
  return row != table.end() ? row->second : "";
}

// Nothing if the declaration is not CUDA's, and empty if it is but keeps its name.
std::optional<StringRef> hip_name(const clang::NamedDecl* declaration) {
  if (const clang::FunctionDecl* function = declaration->getAsFunction()) declaration = function;
  for (const auto* attribute : declaration->specific_attrs<clang::AnnotateAttr>()) {
    if (StringRef text = attribute->getAnnotation(); text.consume_front("hip:")) return text;
  }
  return std::nullopt;
}

struct Findings {
  explicit Findings(const clang::SourceManager& sources) : edits(sources) {}

  void add_error(SourceLocation where, const llvm::Twine& text) { errors.emplace(edits.line_of(where), text.str()); }

  SourceEdits edits;
  std::map<SourceEdits::Line, std::string> errors;
  std::set<SourceEdits::Line> fixed_warps;
  // From the parser's tokens, since the tree drops PTX whose constraints AMD lacks, and some of what is written.
  std::set<SourceLocation> assembly;
  std::vector<std::pair<const clang::IdentifierInfo*, SourceLocation>> identifiers;
  std::set<SourceLocation> warp_sizes;
  std::vector<clang::Token> pasted;
  bool is_hip = false;
};

class DirectiveRewriter final : public clang::PPCallbacks {
 public:
  DirectiveRewriter(const clang::SourceManager& sources, Findings& findings) : sources_(sources), findings_(findings) {}

  void InclusionDirective(SourceLocation hash, const clang::Token&, StringRef name, bool, clang::CharSourceRange range,
                          clang::OptionalFileEntryRef file, StringRef, StringRef, const clang::Module*, bool,
                          clang::SrcMgr::CharacteristicKind kind) override {
    if (!file && name.starts_with("hip/") && sources_.getFilename(hash).starts_with(kCudaHeaderFolder)) {
      findings_.add_error(sources_.getIncludeLoc(sources_.getFileID(hash)),
                          "this header's counterpart, " + name + ", comes only with ROCm; install it");
    }
    if (!findings_.edits.is_users(hash)) return;
    findings_.is_hip |= name.starts_with("hip/");
    if (file && kind == clang::SrcMgr::C_User) return;
    if (const StringRef own = renamed(kHeaders, name); !own.empty()) {
      findings_.edits.replace(range.getBegin(), name.size() + 2, ("<" + own + ">").str());
      if (!findings_.edits.is_users(range.getBegin()))
        findings_.add_error(hash, name + " is named by a macro, which cannot be rewritten; include it directly");
    } else if (llvm::any_of(kNvidiaOnlyHeaders, [&](StringRef start) { return name.starts_with(start); })) {
      findings_.add_error(hash, name + " is for NVIDIA GPUs only");
    }
  }

  void MacroExpands(const clang::Token& name, const clang::MacroDefinition& definition, clang::SourceRange,
                    const clang::MacroArgs* arguments) override {
    rename(name);
    if (arguments != nullptr) note_pasted(*definition.getMacroInfo(), *arguments);
  }
  void Defined(const clang::Token& name, const clang::MacroDefinition&, clang::SourceRange) override { rename(name); }
  void Ifdef(SourceLocation, const clang::Token& name, const clang::MacroDefinition&) override { rename(name); }
  void Ifndef(SourceLocation, const clang::Token& name, const clang::MacroDefinition&) override { rename(name); }
  using PPCallbacks::Elifdef;
  using PPCallbacks::Elifndef;
  void Elifdef(SourceLocation, const clang::Token& name, const clang::MacroDefinition&) override { rename(name); }
  void Elifndef(SourceLocation, const clang::Token& name, const clang::MacroDefinition&) override { rename(name); }

 private:
  void rename(const clang::Token& name) {
    const StringRef own = renamed(kMacros, name.getIdentifierInfo()->getName());
    if (!own.empty()) findings_.edits.replace(name.getLocation(), name.getLength(), own.str());
  }

  // An argument beside # or ## also becomes a string, or part of a name of the user's.
  void note_pasted(const clang::MacroInfo& macro, const clang::MacroArgs& arguments) {
    const llvm::ArrayRef<clang::Token> body = macro.tokens();
    for (size_t i = 0; i < body.size(); ++i) {
      const bool is_pasted = (i > 0 && body[i - 1].isOneOf(clang::tok::hash, clang::tok::hashhash)) ||
                             (i + 1 < body.size() && body[i + 1].is(clang::tok::hashhash));
      const int position = is_pasted ? macro.getParameterNum(body[i].getIdentifierInfo()) : -1;
      if (position < 0) continue;
      for (const clang::Token* token = arguments.getUnexpArgument(position); token->isNot(clang::tok::eof); ++token) {
        if (token->is(clang::tok::identifier)) findings_.pasted.push_back(*token);
      }
    }
  }

  const clang::SourceManager& sources_;
  Findings& findings_;
};

class NameRewriter final : public clang::DynamicRecursiveASTVisitor {
 public:
  NameRewriter(const clang::ASTContext& context, Findings& findings) : context_(context), findings_(findings) {
    // An instance may find an overload of the user's that its template did not.
    ShouldVisitTemplateInstantiations = true;
  }

  bool TraverseDecl(clang::Decl* declaration) override {
    if (declaration == nullptr || is_system(*declaration)) return true;
    const bool was_in_host_code = in_host_code_;
    if (const auto* function = llvm::dyn_cast<clang::FunctionDecl>(declaration))
      in_host_code_ = !function->hasAttr<clang::CUDADeviceAttr>() && !function->hasAttr<clang::CUDAGlobalAttr>();
    clang::DynamicRecursiveASTVisitor::TraverseDecl(declaration);
    in_host_code_ = was_in_host_code;
    return true;
  }

  bool VisitDeclRefExpr(clang::DeclRefExpr* name) override { return use(name->getLocation(), name->getFoundDecl()); }
  bool VisitTypedefTypeLoc(clang::TypedefTypeLoc type) override { return use(type.getNameLoc(), type.getDecl()); }
  bool VisitRecordTypeLoc(clang::RecordTypeLoc type) override { return use(type.getNameLoc(), type.getDecl()); }
  bool VisitUnresolvedLookupExpr(clang::UnresolvedLookupExpr* name) override {
    for (const clang::NamedDecl* candidate : name->decls()) use(name->getNameLoc(), candidate);
    return true;
  }

  // An empty statement only stops the compiler from reordering.
  bool VisitGCCAsmStmt(clang::GCCAsmStmt* statement) override {
    if (in_host_code_ || StringRef(statement->getAsmString()).trim().empty())
      findings_.assembly.erase(statement->getAsmLoc());
    return true;
  }

  bool VisitStmt(clang::Stmt* statement) override { return note_fixed_warp(fixed_warp_in(*statement, context_)); }
  bool VisitVarDecl(clang::VarDecl* variable) override { return note_fixed_warp(fixed_warp_in(*variable)); }

 private:
  bool is_system(const clang::Decl& declaration) const {
    return declaration.getLocation().isValid() &&
           context_.getSourceManager().isInSystemHeader(declaration.getLocation());
  }

  // A name that the user's using-declaration brought in is the user's.
  bool use(SourceLocation token, const clang::NamedDecl* found) {
    const clang::NamedDecl* declaration = found->getUnderlyingDecl();
    if (declaration->getIdentifier() == nullptr) return true;
    const StringRef name = declaration->getName();
    const bool is_hips =
        is_system(*declaration) && declaration->getDeclContext()->getRedeclContext()->isTranslationUnit();
    const bool is_warp_size = is_hips && name == "warpSize";
    const StringRef own = is_warp_size ? "cuda_warp::size" : hip_name(found).value_or("");
    if (is_warp_size) findings_.warp_sizes.insert(token);
    if (is_hips && llvm::is_contained(kWavefrontFunctions, name)) {
      findings_.add_error(token, name + " spans a whole wavefront in HIP; use CUDA's _sync functions, or include <" +
                                     kRuntime + "> to have the source compiled as HIP");
    }
    if (!own.empty()) {
      findings_.edits.replace(token, name.size(), own.str());
    } else if (is_written_at(token, name)) {
      findings_.edits.keep(token);
    }
    return true;
  }

  // The compiler's own nodes borrow the locations of the user's tokens.
  bool is_written_at(SourceLocation token, StringRef name) const {
    if (!findings_.edits.is_users(token)) return false;
    const clang::SourceManager& sources = context_.getSourceManager();
    llvm::SmallString<32> buffer;
    return clang::Lexer::getSpelling(sources.getSpellingLoc(token), buffer, sources, context_.getLangOpts()) == name;
  }

  bool note_fixed_warp(SourceLocation number) {
    if (findings_.edits.is_users(number)) findings_.fixed_warps.insert(findings_.edits.line_of(number));
    return true;
  }

  const clang::ASTContext& context_;
  Findings& findings_;
  bool in_host_code_ = false;
};

json::Object to_json(const SourceEdits::Line& line) {
  return json::Object{{"file", line.first}, {"line", line.second}};
}

class Retargeter final : public clang::ASTConsumer {
 public:
  Retargeter(clang::Preprocessor& preprocessor, json::Object& result)
      : findings_(preprocessor.getSourceManager()), result_(result) {
    const clang::SourceManager& sources = preprocessor.getSourceManager();
    preprocessor.addPPCallbacks(std::make_unique<DirectiveRewriter>(sources, findings_));
    preprocessor.setTokenWatcher([this, &sources](const clang::Token& token) {
      const SourceLocation where = token.getLocation();
      if (!token.isOneOf(clang::tok::identifier, clang::tok::kw_asm) || sources.isInSystemHeader(where)) return;
      if (token.is(clang::tok::identifier)) {
        findings_.identifiers.emplace_back(token.getIdentifierInfo(), where);
      } else if (findings_.edits.is_users(where)) {
        findings_.assembly.insert(where);
      }
    });
  }

  void HandleTranslationUnit(clang::ASTContext& context) override {
    NameRewriter(context, findings_).TraverseAST(context);
    for (const clang::Token& token : findings_.pasted) {
      if (is_cudas(token.getIdentifierInfo(), context)) findings_.edits.keep(token.getLocation());
    }
    for (const SourceLocation where : findings_.assembly)
      findings_.add_error(where, "inline PTX cannot run on an AMD GPU");
    for (const SourceLocation where : findings_.warp_sizes) {
      if (!findings_.edits.is_replaced(where))
        findings_.add_error(where, "this macro's warpSize cannot be rewritten; spell out the use of CUDA's");
    }
    if (context.getDiagnostics().hasErrorOccurred() && findings_.errors.empty() && !findings_.is_hip) return;

    json::Array errors;
    for (const auto& [line, text] : findings_.errors) {
      json::Object error = to_json(line);
      error["text"] = text;
      errors.push_back(std::move(error));
    }
    json::Array fixed_warps;
    for (const SourceEdits::Line& line : findings_.fixed_warps) fixed_warps.push_back(to_json(line));
    const bool keeps_cuda_names = llvm::any_of(findings_.identifiers, [&](const auto& token) {
      return is_cudas(token.first, context) && !findings_.edits.is_replaced(token.second);
    });
    result_ = json::Object{{"edits", findings_.edits.to_json()},
                           {"errors", std::move(errors)},
                           {"fixed_warps", std::move(fixed_warps)},
                           {"keeps_cuda_names", keeps_cuda_names},
                           {"is_hip", findings_.is_hip}};
  }

 private:
  static bool is_cudas(const clang::IdentifierInfo* name, const clang::ASTContext& context) {
    return llvm::any_of(context.getTranslationUnitDecl()->lookup(name),
                        [](const clang::NamedDecl* declaration) { return hip_name(declaration).has_value(); });
  }

  Findings findings_;
  json::Object& result_;
};

class Retarget final : public clang::ASTFrontendAction {
 public:
  explicit Retarget(json::Object& result) : result_(result) {}

 private:
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance& compiler, StringRef) override {
    return std::make_unique<Retargeter>(compiler.getPreprocessor(), result_);
  }

  json::Object& result_;
};

}  // namespace

llvm::IntrusiveRefCntPtr<llvm::vfs::FileSystem> files_with_cuda_headers() {
  const auto stand_ins = llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>();
  for (const auto& [cuda, hip] : kHeaders) {
    stand_ins->addFile(kCudaHeaderFolder + ("/" + cuda), 0,
                       llvm::MemoryBuffer::getMemBufferCopy(("#include <" + hip + ">\n").str()));
  }
  auto files = llvm::makeIntrusiveRefCnt<llvm::vfs::OverlayFileSystem>(llvm::vfs::getRealFileSystem());
  files->pushOverlay(stand_ins);
  return files;
}

std::unique_ptr<clang::FrontendAction> retarget(json::Object& result) { return std::make_unique<Retarget>(result); }

}  // namespace ingot
