#include "guard/account.h"

#include <math.h>

#define SAVINGS_S 4.0
#define MESSAGES_PER_S 5000.0

void token_bucket_spend(TokenBucket *bucket, double seconds, double now_s) {
    bucket->paid_until_s = fmax(bucket->paid_until_s, now_s - SAVINGS_S) + seconds;
}

double token_bucket_wait_s(const TokenBucket *bucket, double now_s) {
    return fmax(bucket->paid_until_s - now_s, 0);
}

bool account_takes_message(Account *account, double now_s) {
    if (!account->is_exempt && token_bucket_wait_s(&account->messages, now_s) > 0)
        return false;
    token_bucket_spend(&account->messages, 1 / MESSAGES_PER_S, now_s);
    return true;
}
