#include "runtime/text/conversation.h"

#include "core/names.h"

namespace ingot::runtime {
namespace {

constexpr Names<Role, 5> kRoles = {{{Role::kSystem, "system"},
                                    {Role::kUser, "user"},
                                    {Role::kAssistant, "assistant"},
                                    {Role::kTool, "tool"},
                                    {Role::kDeveloper, "developer"}}};

}  // namespace

Role role_named(std::string_view name) { return value_in(kRoles, name, "role"); }

std::string_view name_of(Role role) { return name_in(kRoles, role); }

}  // namespace ingot::runtime
